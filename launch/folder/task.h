#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "launch/folder/cell_plan.h"

namespace posweep {

/// A piece of work: "the third trial of cell C" or "cell C, seed S". Whether it comes to a run, and
/// to which, may depend on results: Decisions says.
struct Task {
  /// A challenge's trials tune the cell again, once it is in a pair that may reverse.
  enum class Kind : std::uint8_t { timing, trial, seed, challenge };

  std::size_t cell = 0;
  Kind kind = Kind::seed;
  std::int64_t number = 0;  // a trial's index from 0, or the seed

  bool is_trial() const { return kind != Kind::seed; }
  auto operator<=>(const Task&) const = default;
};

using Tasks = std::set<Task>;

/// As many of this kind as the cell may need.
std::vector<Task> trials_of(const FolderPlan& plan, std::size_t cell,
                            Task::Kind kind = Task::Kind::trial);
/// Whether this trial's settings depend on the results of others.
bool is_later_trial(const FolderPlan& plan, Task task);
/// The task of `cell` for this seed, if there is such a cell and it has that seed.
std::optional<Task> find_seed(const FolderPlan& plan, std::optional<std::size_t> cell,
                              std::int64_t seed);

Tasks all_tasks(const FolderPlan& plan);
/// Adds the trials and parents without which these cannot start. An added seed also needs its
/// rivals' results, but nobody need train those for its sake. A challenge may replace its cell's
/// first seeds, so they come with it.
Tasks with_prerequisites(const FolderPlan& plan, Tasks tasks);

/// A task's dependency stage is above that of all that it can wait for, except its own cell's other
/// later trials.
std::map<Task, int> stages_of(const FolderPlan& plan);

}  // namespace posweep
