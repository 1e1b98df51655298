#include "analysis/tables/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/tables/cells.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// A larger loss counts as diverged. Scripts write the largest float for infinity, and its square
/// would overflow.
constexpr double kLargestLoss = 1e6;
constexpr double kLargestValue = 1e30;  // of another measure

/// 512.0 is how pandas writes 512 in a column that has gaps.
std::string plain_integer(const std::string& text) {
  const bool digits = text.find_first_not_of("0123456789.,") == std::string::npos;
  const auto value = digits ? label_value(text) : std::nullopt;
  return value && *value == std::floor(*value) && *value < 0x1p53 ? fmt::format("{:.0f}", *value)
                                                                  : text;
}

[[noreturn]] void reject_missing(const TableFile& table, std::string_view column) {
  throw InputError(
      {table.name()},
      fmt::format(
          "the table has no column {0}; it needs encoding, a result such as loss, and size or "
          "another axis. Its columns are {1}; name one with {2}THEIRS. It also needs "
          "one row per run: a wide table, such as a pivot table, must be reshaped first",
          column, join(table.header(), ", "),
          column == "loss" ? "--metric " : fmt::format("--column {}=", column)));
}

/// In a column such as `crashed`, a message, a time or an exit code counts as true.
bool is_marked(const std::string& cell) {
  static const std::set<std::string> kBlank = {"",    "n",    "f",    "na", "n/a",
                                               "nan", "none", "null", "0:0"};
  return flag_value(cell).value_or(!kBlank.contains(key_of(cell)));
}

/// Equal steps may hide unequal batches, so a count of tokens comes first. Then comes a column that
/// differs between runs, and what they reached comes before a limit such as max_steps.
std::optional<std::size_t> progress_column(const TableFile& table) {
  std::map<std::tuple<bool, bool, bool>, std::size_t> best_first;
  for (std::size_t i = 0; i < table.header().size(); ++i) {
    if (const std::string& name = table.header()[i]; names_progress(name)) {
      std::set<double> values = {0};  // A 0 only says that nothing was logged.
      for (const CsvRow& row : table.rows()) {
        values.insert(whole_label_value(row.cells[i]).value_or(0));
      }
      const bool constant = values.size() <= 2;
      best_first.try_emplace({!has_word(name, "tokens"), constant, has_word(name, "max")}, i);
    }
  }
  return best_first.empty() ? std::nullopt : std::optional(best_first.begin()->second);
}

class RowReader {
 public:
  RowReader(const TableFile& table, Origin origin) : table_(table), origin_(origin) {
    for (const char* name : {rival_column(), column("perplexity") ? "perplexity" : "loss"}) {
      if (!column(name)) {
        reject_missing(table, name);
      }
    }
    progress_ = column("tokens") ? std::nullopt : progress_column(table);
  }

  std::string progress_name() const { return progress_ ? table_.header()[*progress_] : "tokens"; }

  Row read(const CsvRow& source) {
    Row row{.encoding = name(source, rival_column()),
            .variant = text(source, "variant"),
            .source = &source};
    for (const Axis axis : kAxes) {
      row.levels[axis] = level(source, axis_info(axis));
    }
    Run& run = row.run;
    run.id = text(source, "run_id");
    run.seed = plain_integer(text(source, "seed"));
    run.budget = row.levels[Axis::budget];
    run.protocol = text(source, "protocol");
    run.selected = flag(source, "selected", true);
    run.tuning = flag(source, "tuning", false);
    run.lr = number(source, "lr").value_or(kUnknown);
    run.epochs = number(source, "epochs").value_or(kUnknown);
    run.seconds = number(source, "seconds").value_or(kUnknown);
    run.core_seconds = number(source, "core_seconds").value_or(kUnknown);
    run.params = count(source, "params");
    run.non_embedding_params = count(source, "non_embedding_params");
    run.tokens = count(source, "tokens");
    run.progress =
        progress_ ? whole_label_value(source.cells[*progress_]).value_or(kUnknown) : run.tokens;
    run.flops = count(source, "flops");
    read_design(source, run);
    const bool is_loss = table_.measure().is_loss();
    const auto loss = is_loss ? read_loss(source) : number(source, "loss");
    run.outcome = read_outcome(source, loss);
    run.loss = run.outcome == Outcome::done ? *loss : kUnknown;
    run.validation_loss = is_loss ? run.loss : kUnknown;
    run.rounding = number(source, "loss") ? step_of("loss")
                                          : step_of("perplexity") / std::exp(loss.value_or(0));
    return row;
  }

 private:
  const char* rival_column() {
    return column("variant") && !column("encoding") ? "variant" : "encoding";
  }

  void read_design(const CsvRow& row, Run& run) {
    run.challenged = flag(row, "challenged", false);
    run.options = text(row, "tuned_options");
    run.search = text(row, "search_space");
    run.cell_id = text(row, "cell_id");
    run.tuning_cell_id = plain_integer(text(row, "tuning_cell_id"));
    run.inherited_tokens = number(row, "inherited_tokens").value_or(0);
    run.bigram_loss = number(row, "bigram_loss").value_or(kUnknown);
    for (const std::string& interim : split(text(row, "seed_looks"), ' ')) {
      if (const auto seeds = parse_integer(interim)) {
        run.interims.push_back(static_cast<int>(*seeds));
      } else if (!interim.empty()) {
        table_.reject(row, *column("seed_looks"), "must be numbers of seeds, as in 3 5 8");
      }
    }
  }

  /// The step to which a column was rounded: the largest power of ten that divides all its numbers,
  /// or 0 if that is below 1e-6.
  double step_of(std::string_view key) {
    const auto [known, fresh] = steps_.try_emplace(key, 1);
    double& step = known->second;
    for (std::size_t i = 0; fresh && i < table_.rows().size(); ++i) {
      const double value = number(table_.rows()[i], key).value_or(0);
      while (step > 0 && std::abs(std::remainder(value, step)) > 1e-9) {
        step = step > 2e-6 ? step / 10 : 0;
      }
    }
    return step;
  }

  std::string level(const CsvRow& row, const AxisInfo& axis) {
    const std::string cell = axis.may_be_empty ? text(row, axis.column) : name(row, axis.column);
    if (axis.levels == LevelKind::whole_number) {
      return length(cell);
    }
    return axis.levels == LevelKind::amount && origin_ != Origin::sweep ? plain_label(cell) : cell;
  }

  /// A length is a whole number, so the point in 1.024 separates thousands.
  static std::string length(std::string text) {
    text = plain_integer(text);
    const std::string grouped = join(split(text, '.'), ",");
    return plain_integer(grouped) == grouped ? text : plain_integer(grouped);
  }

  std::optional<std::size_t> column(std::string_view key) {
    const auto known = columns_.find(key);
    return known != columns_.end() ? known->second : columns_[key] = table_.column(key);
  }

  std::string text(const CsvRow& row, std::string_view key) {
    return column(key) ? row.cells[*column(key)] : std::string();
  }

  std::string name(const CsvRow& row, std::string_view key) {
    std::string found = text(row, key);
    if (found.empty() && column(key)) {
      throw InputError({table_.name(), row.line},
                       fmt::format("this row has no {}; fill it in, or remove the row", key));
    }
    return found;
  }

  std::optional<double> number(const CsvRow& row, std::string_view key) {
    const auto read = key == "perplexity" ? &TableFile::unbounded_number : &TableFile::number;
    return column(key) ? (table_.*read)(row, *column(key)) : std::nullopt;
  }

  double count(const CsvRow& row, std::string_view key) {
    return column(key) ? table_.count(row, *column(key)).value_or(kUnknown) : kUnknown;
  }

  bool flag(const CsvRow& row, std::string_view key, bool default_value) {
    const std::string word = text(row, key);
    if (!word.empty() && !flag_value(word)) {
      table_.reject(row, *column(key), "must be true or false");
    }
    return flag_value(word).value_or(default_value);
  }

  std::optional<double> read_loss(const CsvRow& row) {
    if (const auto loss = number(row, "loss")) {
      if (*loss < 0) {
        table_.reject(row, *column("loss"), "is negative; for a log-likelihood, change its sign");
      }
      const double perplexity = number(row, "perplexity").value_or(kUnknown);
      if (std::abs(std::log(perplexity) - *loss) >
              0.01 + step_of("loss") + (step_of("perplexity") / perplexity) &&
          std::isfinite(perplexity)) {
        table_.reject(row, *column("perplexity"),
                      "is not the exponential of this row's loss, so they measure different "
                      "things; remove the column that is not the validation result");
      }
      return loss;
    }
    const auto perplexity = number(row, "perplexity");
    if (perplexity && *perplexity < 1) {
      table_.reject(row, *column("perplexity"), "is below 1, so it is no perplexity");
    }
    return perplexity ? std::optional(std::log(*perplexity)) : std::nullopt;
  }

  Outcome read_outcome(const CsvRow& row, std::optional<double> loss) {
    const std::string status = text(row, "status");
    const auto stated = status.empty() ? Outcome::done : outcome_of(status);
    if (!stated) {
      table_.reject(row, *column("status"),
                    "must be done, diverged, failed, pending, running or stopped");
    }
    // Only a trial may be abandoned freely. Without its worst seeds a rival would look better.
    if (stated == Outcome::unmeasured && !flag(row, "tuning", false)) {
      return Outcome::diverged;
    }
    if (stated != Outcome::done) {
      return *stated;
    }
    for (const auto& [index, outcome] : table_.outcome_flags()) {
      const std::string& cell = row.cells[index];
      // A column such as `completed` may also hold a status, or the share that is done.
      const bool done = is_marked(cell) && outcome_of(cell).value_or(outcome) == outcome &&
                        parse_number(cell).value_or(1) >= 1;
      if (outcome == Outcome::done ? !done : is_marked(cell)) {
        return outcome == Outcome::done ? Outcome::unfinished : outcome;
      }
    }
    if (!table_.measure().is_loss() && (!loss || std::isnan(*loss))) {
      return Outcome::unmeasured;
    }
    if (!loss) {
      return Outcome::unfinished;
    }
    return std::abs(*loss) < (table_.measure().is_loss() ? kLargestLoss : kLargestValue)
               ? Outcome::done
               : Outcome::diverged;
  }

  const TableFile& table_;
  Origin origin_;
  std::optional<std::size_t> progress_;  // where there is no column tokens
  std::map<std::string_view, std::optional<std::size_t>> columns_;
  std::map<std::string_view, double> steps_;
};

/// In someone else's table the column may mean anything, so there it names the rivals only if the
/// encodings alone would not tell the runs apart.
bool variants_are_rivals(const std::vector<Row>& rows, const TableFile& table) {
  std::map<std::tuple<ByAxis<std::string>, std::string, std::string>, std::string> seen;
  const bool ours = table.column("cell_id").has_value();
  return std::ranges::none_of(rows, &std::string::empty, &Row::variant) &&
         std::ranges::any_of(rows, [&](const Row& row) {
           return ours ? row.variant != row.encoding
                       : seen.try_emplace({row.levels, row.encoding, row.run.seed}, row.variant)
                                 .first->second != row.variant;
         });
}

}  // namespace

Rows read_rows(const TableFile& table, Origin origin) {
  RowReader reader(table, origin);
  if (table.rows().empty()) {
    throw InputError({table.name()}, "the table has a header but no runs");
  }
  if (origin == Origin::paired_table && !table.column("seed")) {
    throw InputError({table.name()},
                     "--paired needs a column seed; name one with --column seed=THEIRS");
  }
  std::vector<Row> rows;
  for (const CsvRow& source : table.rows()) {
    rows.push_back(reader.read(source));
  }
  const auto elsewhere = [&](const Row& row) { return row.levels != rows[0].levels; };
  if (!table.column("size") && std::ranges::none_of(rows, elsewhere)) {
    reject_missing(table, "size");
  }
  const bool has_variants = variants_are_rivals(rows, table);
  for (Row& row : rows) {
    row.encoding = has_variants ? row.variant : row.encoding;
  }
  return {std::move(rows), reader.progress_name(), has_variants};
}

}  // namespace posweep::analysis
