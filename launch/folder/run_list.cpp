#include "launch/folder/run_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "launch/folder/gate.h"
#include "support/config.h"
#include "support/csv.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::array kRoleNames = {"plain", "tuning", "candidate"};

/// Calls `visit(column, member)` for each column of runs.csv.
template <typename Run, typename Visit>
void for_each_column(Run& run, const Visit& visit) {
  visit("run_id", run.id);
  for (const Axis axis : kColumnAxes) {
    visit(axis_name(axis), run.name.levels[axis]);
  }
  visit("encoding", run.name.encoding);
  visit("seed", run.seed);
  visit("lr", run.lr);
  visit("role", run.role);
  visit("cell", run.cell);
  visit("params", run.params);
  visit("non_embedding_params", run.non_embedding_params);
  visit("steps", run.steps);
  visit("batch_tokens", run.batch_tokens);
  visit("train_tokens", run.train_tokens);
  visit("flops_per_token", run.flops_per_token);
  visit("evaluation_key", run.evaluation_key);
  visit("folder", run.folder);
  visit("loss_key", run.loss_key);
  visit("program", run.program);
}

/// Older lists lack these.
bool is_optional(std::string_view column) {
  return column == "loss_key" || column == "program" ||
         std::ranges::any_of(kAxisTable, [&](const AxisInfo& axis) {
           return axis.may_be_empty && column == axis.column;
         });
}

std::string cell_text(RunRole role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

template <typename Value>
std::string cell_text(const Value& value) {
  return fmt::format("{}", value);
}

template <typename Value>
void read_cell(const Config& cell, const char* column, Value& value) {
  if constexpr (std::is_same_v<Value, std::string>) {
    value = cell.scalar();
  } else if constexpr (std::is_same_v<Value, double>) {
    value = cell.as_number(column);
  } else if constexpr (std::is_same_v<Value, RunRole>) {
    const auto* name = std::ranges::find(kRoleNames, cell.scalar());
    if (name == kRoleNames.end()) {
      throw InputError(cell.where(), "unknown role " + quote(cell.scalar()));
    }
    value = static_cast<RunRole>(name - kRoleNames.begin());
  } else {
    value = static_cast<Value>(cell.as_integer(column));
  }
}

}  // namespace

std::string describe_cell(const CellName& name) {
  std::vector<std::string> others;
  for (const Axis axis : kColumnAxes) {
    const std::string& level = name.levels[axis];
    if (axis != Axis::size && !level.empty()) {
      const bool bare = axis_info(axis).levels == LevelKind::whole_number;
      others.push_back(bare ? fmt::format("{} {}", axis_word(axis), level) : level);
    }
  }
  return fmt::format("{} at size {} ({})", quote(name.encoding), quote(name.levels[Axis::size]),
                     join(others, ", "));
}

std::string run_list_text(const RunList& runs) {
  std::vector<std::string> cells;
  const ListedRun any;
  for_each_column(any, [&](const char* column, const auto&) { cells.emplace_back(column); });
  std::string text = csv_line(cells);
  for (const ListedRun& run : runs) {
    cells.clear();
    for_each_column(run,
                    [&](const char*, const auto& value) { cells.push_back(cell_text(value)); });
    text += csv_line(cells);
  }
  return text;
}

RunList parse_run_list(const std::string& text, const std::string& source_name) {
  const std::vector<CsvRow> rows = parse_csv(text, source_name);
  RunList runs;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const Location where{source_name, rows[i].line};
    const auto& header = rows.front().cells;
    for_each_column(runs.emplace_back(), [&](const char* column, auto& value) {
      const auto place = std::ranges::find(header, column);
      if (place == header.end() && is_optional(column)) {
        return;
      }
      if (place == header.end() || rows[i].cells.size() != header.size()) {
        throw InputError(where, fmt::format("the file is damaged: it has no {} here. Remove it; "
                                            "`posweep run` writes it again",
                                            column));
      }
      read_cell(Config::text(rows[i].cells[place - header.begin()]).located(where), column, value);
    });
  }
  return with_gates(std::move(runs));
}

const std::vector<std::string>& name_columns() {
  static const std::vector<std::string> columns = [] {
    std::vector<std::string> names;
    std::ranges::transform(kColumnAxes, std::back_inserter(names), axis_name);
    names.insert(names.end(), {"encoding", "seed", "lr"});
    return names;
  }();
  return columns;
}

std::vector<std::string> name_cells(const ListedRun& run) {
  std::vector<std::string> cells;
  std::ranges::transform(kColumnAxes, std::back_inserter(cells),
                         [&](Axis axis) { return run.name.levels[axis]; });
  cells.insert(cells.end(), {run.name.encoding, std::to_string(run.seed), exact_text(run.lr)});
  return cells;
}

RunNamer::RunNamer(const RunList& runs) {
  for (const Axis axis : kColumnAxes) {
    const auto differ = [&](const ListedRun& a, const ListedRun& b) {
      // A budget that only follows the size tells nothing apart.
      return a.name.levels[axis] != b.name.levels[axis] &&
             (axis != Axis::budget || a.name.levels[Axis::size] == b.name.levels[Axis::size]);
    };
    if (axis == Axis::size || std::ranges::adjacent_find(runs, differ) != runs.end()) {
      shown_.push_back(static_cast<std::size_t>(axis_info(axis).position));
    }
  }
  shown_.insert(shown_.end(), {kAxes.size(), kAxes.size() + 1});  // the encoding and the seed
  if (std::ranges::adjacent_find(runs, std::not_equal_to{}, &ListedRun::role) != runs.end()) {
    shown_.push_back(kAxes.size() + 2);
  }
}

std::vector<std::string> RunNamer::header() const {
  std::vector<std::string> columns;
  columns.reserve(shown_.size());
  for (const std::size_t column : shown_) {
    columns.push_back(name_columns()[column]);
  }
  return columns;
}

std::vector<std::string> RunNamer::cells(const ListedRun& run, bool rate_known) const {
  std::vector<std::string> all = name_cells(run);
  if (!rate_known) {
    all.back() = "tuned";
  }
  std::vector<std::string> kept;
  kept.reserve(shown_.size());
  for (const std::size_t column : shown_) {
    kept.push_back(all[column]);
  }
  return kept;
}

std::string RunNamer::describe(const ListedRun& run) const {
  std::vector<std::string> parts = header();
  const std::vector<std::string> values = cells(run);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] += " " + values[i];
  }
  return join(parts, ", ");
}

}  // namespace posweep
