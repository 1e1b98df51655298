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

/// Whether each label's last word is its size. It is not if a number before it varies too, as in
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

/// A number for each level, by which to sort them. It comes from the first source that covers every
/// level, and the map is empty if no source does.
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

Results results_of(const std::vector<Row>& rows, SweepNames names, Origin origin,
                   TableNotes notes = {}) {
  std::vector<Run> runs;
  std::ranges::transform(rows, std::back_inserter(runs), &Row::run);
  return {std::move(names), std::move(runs), origin != Origin::table, std::move(notes)};
}

}  // namespace

Results read_results(const TableFile& table, Origin origin) {
  auto [rows, progress] = read_rows(table, origin);
  TableNotes notes{.progress = progress,
                   .warnings = table.warnings(),
                   .tells_tuning = table.column("tuning") || table.column("selected"),
                   .measure = table.measure()};
  if (origin != Origin::sweep) {
    merge_numerals(rows);
    reject_two_spellings(rows, table);
    notes.columns = table.columns_read();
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
                    {.progress = "tokens", .tells_tuning = true});
}

}  // namespace posweep::analysis
