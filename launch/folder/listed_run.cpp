#include "launch/folder/listed_run.h"

#include <algorithm>

#include "support/numbers.h"
#include "support/text.h"

namespace posweep {

std::optional<double> ListedRun::lr() const {
  if (!overrides) {
    return std::nullopt;
  }
  const auto tuned = overrides->find(kLearningRateKey);
  return tuned == overrides->end() ? cell->lr : tuned->second;
}

ListedRun undecided_run(const FolderPlan& plan, Task task) {
  const CellPlan& cell = plan.cells.at(task.cell);
  ListedRun run{.cell = &cell,
                .task = task,
                .seed = task.is_trial() ? cell.tuning_seeds.at(0) : task.number,
                .size = cell.runs.size};
  if (!cell.awaits_choice() || task.kind == Task::Kind::timing) {
    run.overrides.emplace();
  } else if (task.is_trial() && !is_later_trial(plan, task)) {
    run.overrides = cell.space.first_trials()[task.number];
  }
  return run;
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
                         [&](Axis axis) { return run.name().levels[axis]; });
  const std::optional<double> lr = run.lr();
  cells.insert(cells.end(),
               {run.name().encoding, std::to_string(run.seed), lr ? exact_text(*lr) : ""});
  return cells;
}

RunNamer::RunNamer(const FolderPlan& plan) {
  for (const Axis axis : kColumnAxes) {
    const auto differ = [&](const CellPlan& a, const CellPlan& b) {
      // A budget that only follows the size tells nothing apart.
      return a.name.levels[axis] != b.name.levels[axis] &&
             (axis != Axis::budget || a.name.levels[Axis::size] == b.name.levels[Axis::size]);
    };
    if (axis == Axis::size || std::ranges::adjacent_find(plan.cells, differ) != plan.cells.end()) {
      shown_.push_back(static_cast<std::size_t>(axis_info(axis).position));
    }
  }
  shown_.insert(shown_.end(), {kAxes.size(), kAxes.size() + 1});  // the encoding and the seed
  if (std::ranges::any_of(plan.cells, &CellPlan::searches)) {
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

std::vector<std::string> RunNamer::cells(const ListedRun& run) const {
  std::vector<std::string> all = name_cells(run);
  const std::string options = run.options();
  all.back() = run.overrides ? all.back() + (options.empty() ? "" : " " + options) : "tuned";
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
