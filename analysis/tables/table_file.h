#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/measure.h"
#include "analysis/tables/columns.h"
#include "support/csv.h"

namespace posweep {

/// How to find our columns and rows in someone else's table.
struct TableSelection {
  std::vector<std::string> columns;  // "OURS=THEIRS"
  std::vector<std::string> where;    // "COLUMN=VALUE"; several values of one column are a choice
  Measure measure = {};              // any metric but the loss names a column
};

/// Someone's results table, and what its columns and numbers mean.
class TableFile {
 public:
  /// Reads, renames and selects. A validation loss, a status and a count of parameters are also
  /// found under the names that other tools give them. Without a loss, the only metric is ranked.
  TableFile(const std::filesystem::path& path, const TableSelection& selection);

  const std::string& name() const { return name_; }
  /// Whatever the measure, its values are found under the column name "loss".
  const Measure& measure() const { return measure_; }
  /// The column names as the file has them.
  const std::vector<std::string>& header() const { return header_; }
  /// Each row has a cell for every column.
  const std::vector<CsvRow>& rows() const { return rows_; }

  /// `ours` is in lower case with underscores. Two columns of that name are an InputError.
  std::optional<std::size_t> column(std::string_view ours) const;

  /// Says which columns were read, as in "size, encoding, State as status, eval_loss as loss".
  std::string columns_read() const;
  /// The columns such as `crashed`, each with what a true cell says of its run.
  const std::map<std::size_t, analysis::Outcome>& outcome_flags() const { return outcome_flags_; }

  /// A number, with a decimal point or a decimal comma. NaN and infinity
  /// count as numbers; an empty cell and marks such as "NA" give nothing.
  std::optional<double> number(const CsvRow& row, std::size_t column) const;
  /// The same for a count, in which "1,024" has a thousands separator.
  std::optional<double> count(const CsvRow& row, std::size_t column) const;
  /// The same for a perplexity. There "1,240" could be 1.24 or 1240, and is an InputError if the
  /// column does not tell which.
  std::optional<double> unbounded_number(const CsvRow& row, std::size_t column) const;

  [[noreturn]] void reject(const CsvRow& row, std::size_t column, std::string_view problem) const;

 private:
  /// What a column's cells say of its decimal mark.
  struct Marks {
    int line_with_point = 0;    // The first line that has a decimal point.
    bool has_decimals = false;  // a mark that cannot separate thousands
    double largest_whole = 0;   // of the numbers without a mark
  };

  bool is_read(std::size_t column) const;
  bool has_numbers(std::size_t column, bool with_fractions = false) const;
  /// The different texts in one of our columns, without the empty one.
  std::set<std::string> texts_of(std::string_view ours) const;
  std::optional<bool> stored_direction() const;
  /// Gives these columns these keys. Any other column that had one of the keys loses it.
  void take(const std::map<std::size_t, std::string>& keys);
  void find_measured_column();
  void find_validation_column();
  void find_only_metric();
  void identify_loss_column(bool named_as_loss);
  void find_status_column();
  void find_size_columns();
  void rename(const std::vector<std::string>& columns);
  void select(const std::vector<std::string>& where);

  std::string name_;
  Measure measure_;
  int header_line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> keys_;  // of the header, after renaming
  std::vector<CsvRow> rows_;
  std::set<std::string> named_;  // the keys that take() gave
  std::vector<Marks> marks_;
  std::map<std::size_t, analysis::Outcome> outcome_flags_;
};

}  // namespace posweep
