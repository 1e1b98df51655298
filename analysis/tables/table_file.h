#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/csv.h"

namespace posweep {

/// How to find our columns and rows in someone else's table.
struct TableSelection {
  std::vector<std::string> columns;  // "OURS=THEIRS"
  std::vector<std::string> where;    // "COLUMN=VALUE"; several values of one column are a choice
};

/// A results table as a spreadsheet or a script saved it, reduced to trimmed cells under a header.
class TableFile {
 public:
  /// Finds the text encoding, the separator and the header row, then renames and selects.
  TableFile(const std::filesystem::path& path, const TableSelection& selection);

  const std::string& name() const { return name_; }
  /// As written.
  const std::vector<std::string>& header() const { return header_; }
  /// Each has a cell for every column.
  const std::vector<CsvRow>& rows() const { return rows_; }

  /// `ours` is in lower case with underscores. Two columns of that name are an InputError.
  std::optional<std::size_t> column(std::string_view ours) const;

  /// A number, with a decimal point or a decimal comma. NaN and infinity
  /// count as numbers; an empty cell and marks such as "NA" give nothing.
  std::optional<double> number(const CsvRow& row, std::size_t column) const;
  /// The same for a count, in which "1,024" has a thousands separator.
  std::optional<double> count(const CsvRow& row, std::size_t column) const;

  [[noreturn]] void refuse(const CsvRow& row, std::size_t column, std::string_view problem) const;

 private:
  void rename(const std::vector<std::string>& columns);
  void select(const std::vector<std::string>& where);

  std::string name_;
  int header_line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> keys_;  // of the header, after renaming
  std::vector<CsvRow> rows_;
  std::vector<int> line_with_point_;  // for each column, the first with a decimal point, or 0
};

/// A label that is a number in one spelling, as "1.3B" for "1,3B"; any other as it is.
std::string plain_label(const std::string& label);

/// The value of a label such as 125M, "1,3B", "1,024" or "2000 steps".
std::optional<double> label_value(std::string_view label);

}  // namespace posweep
