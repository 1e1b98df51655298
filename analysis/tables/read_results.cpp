#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <set>

#include "analysis/tables/cells.h"
#include "analysis/tables/results.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// Scripts write the largest float where they mean infinity, and no square of it can be taken.
constexpr double kLargestLoss = 1e6;

/// A run with its names still as text.
struct Row {
  Run run;
  ByAxis<std::string> levels;
  std::string encoding;
  const CsvRow* source = nullptr;
};

/// 512.0 is how pandas writes 512 in a column that has gaps.
std::string plain_integer(const std::string& text) {
  const bool digits = text.find_first_not_of("0123456789.,") == std::string::npos;
  const auto value = digits ? label_value(text) : std::nullopt;
  return value && *value == std::floor(*value) && *value < 0x1p53 ? fmt::format("{:.0f}", *value)
                                                                  : text;
}

[[noreturn]] void refuse_missing(const TableFile& table, const char* column) {
  throw InputError(
      {table.name()},
      fmt::format(
          "the table has no column {0}; it needs encoding, loss or perplexity, and size or "
          "another axis. Its columns are {1}; name one with --column {0}=THEIRS. It also needs "
          "one row per run: a wide table, such as a pivot table, must be reshaped first",
          column, join(table.header(), ", ")));
}

class RowReader {
 public:
  RowReader(const TableFile& table, Origin origin) : table_(table), origin_(origin) {
    for (const char* name : {"encoding", column("perplexity") ? "perplexity" : "loss"}) {
      if (!column(name)) {
        refuse_missing(table, name);
      }
    }
    const auto& header = table.header();
    const auto theirs = std::ranges::find_if(header, names_progress);
    if (!column("tokens") && theirs != header.end()) {
      progress_ = theirs - header.begin();
    }
  }

  std::string progress_name() const { return progress_ ? table_.header()[*progress_] : "tokens"; }

  Row read(const CsvRow& source) {
    Row row{.encoding = name(source, "encoding"), .source = &source};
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
    const auto loss = read_loss(source);
    run.outcome = read_outcome(source, loss);
    run.loss = run.outcome == Outcome::done ? *loss : kUnknown;
    run.rounding = number(source, "loss") ? step_of("loss")
                                          : step_of("perplexity") / std::exp(loss.value_or(0));
    return row;
  }

 private:
  /// The coarsest power of ten that all of a column's numbers are multiples of; 0 below 1e-6.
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

  /// A length is whole, so the point in 1.024 separates thousands.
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

  bool flag(const CsvRow& row, std::string_view key, bool fallback) {
    static const std::map<std::string, bool> kWords = {
        {"true", true},   {"yes", true}, {"1", true},  {"1.0", true},
        {"false", false}, {"no", false}, {"0", false}, {"0.0", false}};
    const std::string word = lowercase(text(row, key));
    if (!word.empty() && !kWords.contains(word)) {
      table_.refuse(row, *column(key), "must be true or false");
    }
    return word.empty() ? fallback : kWords.at(word);
  }

  std::optional<double> read_loss(const CsvRow& row) {
    if (const auto loss = number(row, "loss")) {
      if (*loss < 0) {
        table_.refuse(row, *column("loss"), "is negative; for a log-likelihood, change its sign");
      }
      const double perplexity = number(row, "perplexity").value_or(kUnknown);
      if (std::abs(std::log(perplexity) - *loss) >
              0.01 + step_of("loss") + (step_of("perplexity") / perplexity) &&
          std::isfinite(perplexity)) {
        table_.refuse(row, *column("perplexity"),
                      "is not the exponential of this row's loss, so they measure different "
                      "things; remove the column that is not the validation result");
      }
      return loss;
    }
    const auto perplexity = number(row, "perplexity");
    if (perplexity && *perplexity < 1) {
      table_.refuse(row, *column("perplexity"), "is below 1, so it is no perplexity");
    }
    return perplexity ? std::optional(std::log(*perplexity)) : std::nullopt;
  }

  Outcome read_outcome(const CsvRow& row, std::optional<double> loss) {
    const std::string status = text(row, "status");
    const auto stated = status.empty() ? Outcome::done : outcome_of(status);
    if (!stated) {
      table_.refuse(row, *column("status"),
                    "must be done, diverged, failed, pending, running or stopped");
    }
    if (stated != Outcome::done) {
      return *stated;
    }
    if (!loss) {
      return Outcome::unfinished;
    }
    return *loss < kLargestLoss ? Outcome::done : Outcome::diverged;
  }

  const TableFile& table_;
  Origin origin_;
  std::optional<std::size_t> progress_;  // where there is no column tokens
  std::map<std::string_view, std::optional<std::size_t>> columns_;
  std::map<std::string_view, double> steps_;
};

/// A budget that only follows the size, or another axis, is no axis of its own.
void drop_dependent_budgets(std::vector<Row>& rows) {
  std::map<std::pair<ByAxis<std::string>, std::string>, std::string> budgets;
  for (const Row& row : rows) {
    auto others = row.levels;
    others[Axis::budget].clear();
    if (budgets.try_emplace({others, row.encoding}, row.run.budget).first->second !=
        row.run.budget) {
      return;
    }
  }
  const bool single = std::ranges::all_of(
      rows, [&](const Row& row) { return row.run.budget == rows[0].run.budget; });
  for (Row& row : rows) {
    row.levels[Axis::budget] = single ? row.run.budget : "";
  }
}

/// Names in the order of their first rows, or alphabetically where the rows have no order.
std::vector<std::string> distinct(const std::vector<std::string>& names, Origin origin) {
  std::vector<std::string> found;
  std::set<std::string> seen;
  std::ranges::copy_if(names, std::back_inserter(found),
                       [&](const std::string& name) { return seen.insert(name).second; });
  if (origin != Origin::sweep) {
    std::ranges::sort(found, {},
                      [](const std::string& name) { return std::pair(lowercase(name), name); });
  }
  return found;
}

/// Whether the labels' first words can be compared: not so in "125 million" and "1.3 billion".
bool share_a_unit(const std::vector<Row>& rows, Axis axis) {
  std::set<std::string> units;
  for (const Row& row : rows) {
    const std::string& label = row.levels[axis];
    units.insert(whole_label_value(label)
                     ? ""
                     : lowercase(label.substr(std::min(label.find(' '), label.size()))));
  }
  return units.size() == 1;
}

/// Where the last word of a name such as "pythia-160m" starts.
std::size_t last_word(const std::string& name) { return name.find_last_of("-_ =/") + 1; }

/// Whether the labels' last words can be compared. Not so where a number before them varies, as in
/// "qwen-0_6b" and "qwen-1_7b", or "1b-20b" and "150m-30b".
bool end_in_sizes(const std::vector<Row>& rows) {
  std::set<std::string> stems;
  for (const Row& row : rows) {
    const std::string& name = row.levels[Axis::size];
    stems.insert(lowercase(name.substr(0, last_word(name))));
  }
  return std::ranges::none_of(stems, [&](const std::string& stem) {
    const auto digit = stem.find_first_of("0123456789");
    return digit == 0 || (digit != std::string::npos && stems.size() > 1);
  });
}

/// The first measure that every level has decides; an empty map where there is none.
std::map<std::string, double> magnitudes(const std::vector<Row>& rows, Axis axis,
                                         std::size_t levels) {
  using Measure = double (*)(const Row&, Axis);
  const Measure params = [](const Row& row, Axis) { return row.run.params; };
  const Measure body = [](const Row& row, Axis) { return row.run.non_embedding_params; };
  const Measure label = [](const Row& row, Axis of) {
    return label_value(row.levels[of]).value_or(kUnknown);
  };
  const Measure named = [](const Row& row, Axis of) {  // as in "pythia-160m"
    const std::string& name = row.levels[of];
    return label_value(name.substr(last_word(name))).value_or(kUnknown);
  };
  for (const Measure measure :
       axis == Axis::size ? std::vector{params, body, label, named} : std::vector{label}) {
    if ((measure == label && axis == Axis::size && !share_a_unit(rows, axis)) ||
        (measure == named && !end_in_sizes(rows))) {
      continue;
    }
    std::map<std::string, double> found;
    for (const Row& row : rows) {
      if (const double value = measure(row, axis); std::isfinite(value)) {
        double& least = found.try_emplace(row.levels[axis], value).first->second;
        least = std::min(least, value);
      }
    }
    if (found.size() == levels) {
      return found;
    }
  }
  return {};
}

std::vector<std::string> ordered_levels(const std::vector<Row>& rows, Axis axis, Origin origin,
                                        const std::string& table_name) {
  std::vector<std::string> names;
  std::ranges::transform(rows, std::back_inserter(names),
                         [&](const Row& row) { return row.levels[axis]; });
  std::vector<std::string> levels = distinct(names, origin);
  if (!is_ordered(axis) || levels.size() < 2) {
    return levels;
  }
  const auto magnitude = magnitudes(rows, axis, levels.size());
  if (!magnitude.empty()) {
    std::ranges::stable_sort(levels, {}, [&](const auto& name) { return magnitude.at(name); });
  } else if (axis == Axis::size && origin != Origin::sweep) {
    throw InputError({table_name},
                     fmt::format("cannot tell which of the sizes {} is the largest; add a column "
                                 "params, or write sizes as numbers such as 125M",
                                 join(levels, ", ")));
  }
  return levels;
}

/// In a table without the column `tuning`, a seed that also ran at rates that were not selected
/// chose the rate, unless every seed did.
void mark_tuning_seeds(std::vector<Row>& rows) {
  std::map<std::pair<Place, std::size_t>, std::map<std::string, bool>> tried_others;
  for (const Row& row : rows) {
    tried_others[{row.run.place, row.run.encoding}][row.run.seed] |= !row.run.selected;
  }
  for (Row& row : rows) {
    const auto& seeds = tried_others.at({row.run.place, row.run.encoding});
    row.run.tuning = seeds.at(row.run.seed) &&
                     !std::ranges::all_of(seeds, [](const auto& seed) { return seed.second; });
  }
}

/// What tells two rows of one run apart, as advice.
std::string difference(const CsvRow& first, const CsvRow& second, const TableFile& table) {
  std::vector<std::string> columns;
  for (std::size_t i = 0; i < first.cells.size(); ++i) {
    if (first.cells[i] != second.cells[i] && i != table.column("loss") &&
        i != table.column("perplexity")) {
      columns.push_back(table.header()[i]);
    }
  }
  if (columns.empty()) {
    return table.column("seed") ? "remove one, or correct its seed"
                                : "remove one, or add a column seed if they are repeats";
  }
  return fmt::format(
      "they differ in {}: keep one with --where COLUMN=VALUE, or name the column with --column, "
      "as in --column seed=COLUMN",
      join(columns, ", "));
}

void refuse_repeats(const std::vector<Row>& rows, const TableFile& table) {
  std::map<std::tuple<Place, std::size_t, std::string>, const Row*> seen;
  for (const Row& row : rows) {
    if (!row.run.counts()) {
      continue;
    }
    const auto [first, fresh] =
        seen.try_emplace({row.run.place, row.run.encoding, row.run.seed}, &row);
    if (!fresh) {
      const CsvRow& other = *first->second->source;
      throw InputError(
          {table.name(), row.source->line},
          fmt::format("lines {} and {} are both the run of encoding {}{}{}; {}", other.line,
                      row.source->line, quote(row.encoding),
                      table.column("size") ? " at size " + quote(row.levels[Axis::size]) : "",
                      row.run.seed.empty() ? "" : " with seed " + row.run.seed,
                      difference(other, *row.source, table)));
    }
  }
}

/// A mean or a deviation below the seeds would count as one more seed. Beside seeds that are
/// numbers, any word is suspect, in whatever language.
void refuse_summaries(const std::vector<Row>& rows, const TableFile& table) {
  std::set<std::pair<Place, std::size_t>> numbered;
  for (const Row& row : rows) {
    if (amount(row.run.seed)) {
      numbered.emplace(row.run.place, row.run.encoding);
    }
  }
  for (const Row& row : rows) {
    if (names_summary(row.run.seed) ||
        (!amount(row.run.seed) && numbered.contains({row.run.place, row.run.encoding}))) {
      table.refuse(*row.source, *table.column("seed"),
                   "looks like a summary of runs, such as their mean, and would count as one more "
                   "seed; remove such rows, or give this run a seed like the others");
    }
  }
}

/// 80 and 80.0 are one level, under the shorter spelling.
void merge_numerals(std::vector<Row>& rows) {
  std::map<std::pair<Axis, double>, std::set<std::pair<std::size_t, std::string>>> spellings;
  for (const bool replace : {false, true}) {
    for (Row& row : rows) {
      for (const Axis axis : kAxes) {
        std::string& name = row.levels[axis];
        if (const auto value = parse_exact(name);
            is_ordered(axis) && value && std::isfinite(*value)) {
          auto& seen = spellings[{axis, *value}];
          seen.emplace(name.size(), name);
          name = replace ? seen.begin()->second : name;
        }
      }
      row.run.budget = row.levels[Axis::budget];
    }
  }
}

/// A name without what a reader would overlook: case, Unicode's variant forms and a closing period.
std::string folded(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> mapped(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  const std::string text = mapped ? reinterpret_cast<const char*>(mapped.get()) : name;
  return text.substr(0, text.find_last_not_of('.') + 1);
}

/// "RoPE" beside "rope", or "125M" beside "125m", would silently split one level in two.
void refuse_two_spellings(const std::vector<Row>& rows, const TableFile& table) {
  std::map<std::pair<std::string_view, std::string>, std::pair<std::string, int>> seen;
  const auto check = [&](const char* column, const std::string& name, std::string meaning,
                         int line) {
    const auto& [spelling, first_line] =
        seen.try_emplace({column, std::move(meaning)}, name, line).first->second;
    if (spelling != name) {
      throw InputError({table.name(), line},
                       fmt::format("{} is {} here but {} on line {}; spell them alike, or give "
                                   "them names that differ more",
                                   column, quote(name), quote(spelling), first_line));
    }
  };
  for (const Row& row : rows) {
    check("encoding", row.encoding, folded(row.encoding), row.source->line);
    for (const Axis axis : kAxes) {
      const std::string& name = row.levels[axis];
      const auto value = is_ordered(axis) ? amount(name) : std::nullopt;
      check(axis_name(axis), name, value ? exact_text(*value) : folded(name), row.source->line);
    }
  }
}

std::size_t index_of(const std::vector<std::string>& names, const std::string& name) {
  return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
}

/// Gives each row's run its place and encoding.
SweepNames index_rows(std::vector<Row>& rows, Origin origin, const std::string& table_name) {
  SweepNames names;
  std::ranges::transform(rows, std::back_inserter(names.encodings), &Row::encoding);
  names.encodings = distinct(names.encodings, origin);
  drop_dependent_budgets(rows);
  for (const Axis axis : kAxes) {
    names.levels[axis] = ordered_levels(rows, axis, origin, table_name);
  }
  for (Row& row : rows) {
    row.run.encoding = index_of(names.encodings, row.encoding);
    for (const Axis axis : kAxes) {
      row.run.place[axis] = index_of(names.levels[axis], row.levels[axis]);
    }
  }
  return names;
}

Results results_of(const std::vector<Row>& rows, SweepNames names, Origin origin,
                   TableNotes notes = {}) {
  std::vector<Run> runs;
  std::ranges::transform(rows, std::back_inserter(runs), &Row::run);
  return {std::move(names), std::move(runs), origin != Origin::table, std::move(notes)};
}

}  // namespace

Results read_results(const TableFile& table, Origin origin) {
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
    refuse_missing(table, "size");
  }
  TableNotes notes{.progress = reader.progress_name(), .doubts = table.doubts()};
  if (origin != Origin::sweep) {
    merge_numerals(rows);
    refuse_two_spellings(rows, table);
    notes.columns = table.columns_read();
  }
  SweepNames names = index_rows(rows, origin, table.name());
  if (!table.column("tuning")) {
    mark_tuning_seeds(rows);
  }
  refuse_summaries(rows, table);
  refuse_repeats(rows, table);
  return results_of(rows, std::move(names), origin, std::move(notes));
}

Results planned_results(const std::vector<PlannedCell>& cells) {
  std::vector<Row> rows;
  for (const PlannedCell& cell : cells) {
    const Run run{
        .budget = cell.levels[Axis::budget], .outcome = Outcome::unfinished, .params = cell.params};
    rows.insert(rows.end(), cell.seeds,
                {.run = run, .levels = cell.levels, .encoding = cell.encoding});
  }
  SweepNames names = index_rows(rows, Origin::sweep, "");
  return results_of(rows, std::move(names), Origin::sweep);
}

}  // namespace posweep::analysis
