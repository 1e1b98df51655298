#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <set>

#include "analysis/tables/cells.h"
#include "analysis/tables/rows.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// Drops an axis whose level is fixed by the other axes, such as a budget that follows the size.
/// This applies to budgets, and in someone else's table also to recipes.
void drop_if_dependent(std::vector<Row>& rows, Axis axis) {
  std::map<std::pair<ByAxis<std::string>, std::string>, std::string> levels;
  for (const Row& row : rows) {
    auto others = row.levels;
    others[axis].clear();
    if (levels.try_emplace({others, row.encoding}, row.levels[axis]).first->second !=
        row.levels[axis]) {
      return;
    }
  }
  if (std::ranges::any_of(
          rows, [&](const Row& row) { return row.levels[axis] != rows[0].levels[axis]; })) {
    for (Row& row : rows) {
      row.levels[axis].clear();
    }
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

/// Whether the labels' leading numbers can be compared. Those of "125 million" and "1.3 billion"
/// cannot.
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

/// The number at the end of a name such as "pythia-160m".
double last_number(const std::string& name) {
  return label_value(name.substr(last_word(name))).value_or(kUnknown);
}

/// Whether each label's last word is its size. A bare number is only after a word such as "width":
/// that of "ViT-B-32" is of its patches. Nor is it the size if what comes before may be, as in
/// "qwen-0_6b" and "qwen-1_7b", or "small-300b" and "large-100b".
bool end_in_sizes(const std::vector<std::string>& levels) {
  const auto stem_of = [](const std::string& name) {
    return lowercase(name.substr(0, last_word(name)));
  };
  const bool one_stem =
      std::ranges::count(levels, stem_of(levels[0]), stem_of) == std::ssize(levels);
  return std::ranges::all_of(levels, [&](const std::string& name) {
    const std::string stem = stem_of(name);
    const auto digit = stem.find_first_of("0123456789");
    if (parse_exact(name.substr(stem.size()))) {
      return one_stem && digit == std::string::npos && has_word(stem, "d dim width depth layers");
    }
    return digit != 0 &&
           (one_stem || (digit == std::string::npos &&
                         !has_word(stem, "tiny small base medium large huge xl xxl s b m l h")));
  });
}

/// Sorts the levels of one axis by each kind of number that may tell their order. A result is empty
/// where that number does not.
class LevelSorter {
 public:
  LevelSorter(const std::vector<Row>& rows, Axis axis, std::vector<std::string> levels,
              Origin origin)
      : rows_(rows), axis_(axis), levels_(std::move(levels)), foreign_(origin != Origin::sweep) {}

  std::vector<std::string> by_label() const {
    if (share_a_unit(rows_, axis_) || (!foreign_ && axis_ != Axis::size)) {
      auto sorted =
          by([&](const Row& row) { return label_value(row.levels[axis_]).value_or(kUnknown); });
      if (!sorted.empty()) {
        return sorted;
      }
    }
    if (axis_ != Axis::size || !end_in_sizes(levels_)) {
      return {};
    }
    return by([&](const Row& row) { return last_number(row.levels[axis_]); });
  }

  std::vector<std::string> by_count(double Run::* count) const {
    return by([&](const Row& row) { return row.run.*count; });
  }

 private:
  std::vector<std::string> by(const std::function<double(const Row&)>& value_of) const {
    std::map<std::string, double> found;
    for (const Row& row : rows_) {
      if (const double value = value_of(row); std::isfinite(value)) {
        double& least = found.try_emplace(row.levels[axis_], value).first->second;
        least = std::min(least, value);
      }
    }
    if (found.size() < levels_.size()) {
      return {};
    }
    std::vector<std::string> sorted = levels_;
    const auto value = [&](const std::string& name) { return found.at(name); };
    std::ranges::stable_sort(sorted, {}, value);
    // A sweep's file settles a tie, but nothing does in another table. And 1.3 beside 125M has lost
    // its unit.
    const bool tie = std::ranges::adjacent_find(sorted, {}, value) != sorted.end();
    const double least = value(sorted.front());
    const bool two_units = least > 0 && least < 1000 && value(sorted.back()) > 1e5 * least;
    return foreign_ && (tie || two_units) ? std::vector<std::string>() : sorted;
  }

  const std::vector<Row>& rows_;
  Axis axis_;
  std::vector<std::string> levels_;
  bool foreign_;
};

std::vector<std::string> ordered_levels(const std::vector<Row>& rows, Axis axis, Origin origin,
                                        const std::string& table_name) {
  std::vector<std::string> names;
  std::ranges::transform(rows, std::back_inserter(names),
                         [&](const Row& row) { return row.levels[axis]; });
  std::vector<std::string> levels = distinct(names, origin);
  if (!is_ordered(axis) || levels.size() < 2) {
    return levels;
  }
  const LevelSorter sorter(rows, axis, levels, origin);
  const std::vector<std::string> by_label = sorter.by_label();
  std::vector<std::string> sorted;
  if (axis == Axis::size) {
    sorted = sorter.by_count(&Run::params);
    sorted = sorted.empty() ? sorter.by_count(&Run::non_embedding_params) : sorted;
  }
  sorted = sorted.empty() ? by_label : sorted;
  if (origin == Origin::sweep) {
    return sorted.empty() ? levels : sorted;
  }
  // A small number in a name may be a width or a patch size, which the parameters overrule.
  if (!by_label.empty() && by_label != sorted && last_number(by_label.back()) >= 1e5) {
    throw InputError({table_name},
                     fmt::format("by their names the sizes go {}, but by their parameters {}; "
                                 "correct one, or remove the column of parameters",
                                 join(by_label, ", "), join(sorted, ", ")));
  }
  sorted = sorted.empty() && axis == Axis::budget ? sorter.by_count(&Run::progress) : sorted;
  if (sorted.empty()) {
    throw InputError(
        {table_name},
        fmt::format("cannot tell which of the {}s {} is the largest; write them as numbers in one "
                    "unit, such as {}",
                    axis_word(axis), join(levels, ", "),
                    axis == Axis::size ? "125M, or add a column params that differs between them"
                                       : "2048"));
  }
  return sorted;
}

/// Infers the column `tuning` where a table lacks it. A seed that also has rows with `selected`
/// false is the one that chose the learning rate, unless every seed has such rows.
void mark_tuning_seeds(std::vector<Row>& rows) {
  std::map<std::pair<GridPoint, std::size_t>, std::map<std::string, bool>> tried_others;
  for (const Row& row : rows) {
    tried_others[{row.run.grid_point, row.run.encoding}][row.run.seed] |= !row.run.selected;
  }
  for (Row& row : rows) {
    const auto& seeds = tried_others.at({row.run.grid_point, row.run.encoding});
    row.run.tuning = seeds.at(row.run.seed) &&
                     !std::ranges::all_of(seeds, [](const auto& seed) { return seed.second; });
  }
}

/// Names the columns in which two rows of one run differ, as advice for the error message.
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

void reject_repeats(const std::vector<Row>& rows, const TableFile& table) {
  std::map<std::tuple<GridPoint, std::size_t, std::string>, const Row*> seen;
  for (const Row& row : rows) {
    if (!row.run.counts()) {
      continue;
    }
    const auto [first, fresh] =
        seen.try_emplace({row.run.grid_point, row.run.encoding, row.run.seed}, &row);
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

/// A row of means or deviations would count as one more seed. So among numeric seeds, any word is
/// rejected, in whatever language.
void reject_summaries(const std::vector<Row>& rows, const TableFile& table) {
  std::set<std::pair<GridPoint, std::size_t>> numbered;
  for (const Row& row : rows) {
    if (amount(row.run.seed)) {
      numbered.emplace(row.run.grid_point, row.run.encoding);
    }
  }
  for (const Row& row : rows) {
    if (names_summary(row.run.seed) ||
        (!amount(row.run.seed) && numbered.contains({row.run.grid_point, row.run.encoding}))) {
      table.reject(*row.source, *table.column("seed"),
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

/// Normalises what a reader would overlook: case, Unicode's variant forms and a closing period.
std::string folded(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> mapped(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  const std::string text = mapped ? reinterpret_cast<const char*>(mapped.get()) : name;
  return text.substr(0, text.find_last_not_of('.') + 1);
}

/// "RoPE" beside "rope", or "125M" beside "125m", would silently split one level in two.
void reject_two_spellings(const std::vector<Row>& rows, const TableFile& table) {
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

/// Turns the names in each row into the indices of its grid point and encoding.
SweepNames index_rows(std::vector<Row>& rows, Origin origin, const std::string& table_name) {
  SweepNames names;
  std::ranges::transform(rows, std::back_inserter(names.encodings), &Row::encoding);
  names.encodings = distinct(names.encodings, origin);
  if (origin != Origin::sweep) {
    drop_if_dependent(rows, Axis::recipe);
  }
  drop_if_dependent(rows, Axis::budget);
  for (const Axis axis : kAxes) {
    names.levels[axis] = ordered_levels(rows, axis, origin, table_name);
  }
  for (Row& row : rows) {
    row.run.encoding = index_of(names.encodings, row.encoding);
    for (const Axis axis : kAxes) {
      row.run.grid_point[axis] = index_of(names.levels[axis], row.levels[axis]);
    }
  }
  return names;
}

std::string unit_of_sizes(const std::vector<Row>& rows, const TableFile& table) {
  const auto column = table.column("size");
  const std::string name = column ? lowercase(table.header()[*column]) : "";
  // No model has that many parameters, and no corpus that many tokens.
  const auto is_huge = [](const Row& row) { return label_value(row.levels[Axis::size]) >= 1e15; };
  if (has_word(name, "flop flops compute") || std::ranges::all_of(rows, is_huge)) {
    return "FLOPs";
  }
  return has_word(name, "tokens") ? "tokens" : "";
}

Results results_of(const std::vector<Row>& rows, SweepNames names, Origin origin,
                   TableNotes notes = {}) {
  std::vector<Run> runs;
  std::ranges::transform(rows, std::back_inserter(runs), &Row::run);
  return {std::move(names), std::move(runs), origin != Origin::table, std::move(notes)};
}

}  // namespace

Results read_results(const TableFile& table, Origin origin) {
  auto [rows, progress, has_variants] = read_rows(table, origin);
  TableNotes notes{.progress = progress,
                   .has_variants = has_variants,
                   .tells_tuning = table.column("tuning") || table.column("selected"),
                   .measure = table.measure()};
  if (origin != Origin::sweep) {
    merge_numerals(rows);
    reject_two_spellings(rows, table);
    notes.columns = table.columns_read();
    notes.size_unit = unit_of_sizes(rows, table);
  }
  SweepNames names = index_rows(rows, origin, table.name());
  if (!table.column("tuning")) {
    mark_tuning_seeds(rows);
  }
  reject_summaries(rows, table);
  reject_repeats(rows, table);
  return results_of(rows, std::move(names), origin, std::move(notes));
}

Results planned_results(const std::vector<PlannedCell>& cells) {
  std::vector<Row> rows;
  for (const PlannedCell& cell : cells) {
    Run run = cell.run;
    run.budget = cell.levels[Axis::budget];
    rows.insert(rows.end(), cell.seeds,
                {.run = run, .levels = cell.levels, .encoding = cell.encoding});
    if (run.cell_id == run.tuning_cell_id && !run.cell_id.empty()) {
      rows.emplace_back(rows.back()).run.tuning = true;
    }
  }
  SweepNames names = index_rows(rows, Origin::sweep, "");
  return results_of(rows, std::move(names), Origin::sweep,
                    {.progress = "tokens",
                     .has_variants = std::ranges::any_of(cells, &PlannedCell::is_variant),
                     .tells_tuning = true});
}

}  // namespace posweep::analysis
