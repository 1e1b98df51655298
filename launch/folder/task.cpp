#include "launch/folder/task.h"

#include <algorithm>

namespace posweep {

std::vector<Task> trials_of(const FolderPlan& plan, std::size_t cell) {
  const CellPlan& own = plan.cells[cell];
  std::vector<Task> trials(own.searches() ? own.space.search().most_trials() : 0);
  for (std::int64_t number = 0; Task& trial : trials) {
    trial = {cell, Task::Kind::trial, number++};
  }
  return trials;
}

bool is_later_trial(const FolderPlan& plan, Task task) {
  return task.is_trial() &&
         task.number >= std::ssize(plan.cells[task.cell].space.search().first_trials());
}

std::optional<Task> find_seed(const FolderPlan& plan, std::optional<std::size_t> cell,
                              std::int64_t seed) {
  if (!cell || std::ranges::count(plan.cells.at(*cell).seeds, seed) == 0) {
    return std::nullopt;
  }
  return Task{*cell, Task::Kind::seed, seed};
}

Tasks all_tasks(const FolderPlan& plan) {
  Tasks tasks;
  for (std::size_t cell = 0; cell < plan.cells.size(); ++cell) {
    std::ranges::copy(trials_of(plan, cell), std::inserter(tasks, tasks.end()));
    for (const std::int64_t seed : plan.cells[cell].seeds) {
      tasks.insert({cell, Task::Kind::seed, seed});
    }
  }
  return tasks;
}

Tasks with_prerequisites(const FolderPlan& plan, Tasks tasks) {
  std::set<std::size_t> searches;
  for (const Task& given : Tasks(tasks)) {
    for (std::optional task = given; task;
         task = find_seed(plan, plan.cells[task->cell].parent, task->number)) {
      tasks.insert(*task);
      const auto tuning_cell = plan.tuning_cell(task->cell);
      if (tuning_cell && (!task->is_trial() || is_later_trial(plan, *task))) {
        searches.insert(*tuning_cell);
      }
    }
  }
  for (const std::size_t cell : searches) {
    std::ranges::copy(trials_of(plan, cell), std::inserter(tasks, tasks.end()));
  }
  return tasks;
}

std::map<Task, int> stages_of(const FolderPlan& plan) {
  std::map<Task, int> stages;
  std::map<std::size_t, int> after_search;           // by cell
  std::map<std::size_t, std::vector<Task>> batches;  // by the interim analyses that precede them
  for (std::size_t cell = 0; cell < plan.cells.size(); ++cell) {
    for (const Task& trial : trials_of(plan, cell)) {
      stages[trial] = is_later_trial(plan, trial) ? 1 : 0;
      after_search[cell] = stages[trial] + 1;
    }
    const std::vector<int>& interims = plan.cells[cell].interims;
    for (int index = 0; const std::int64_t seed : plan.cells[cell].seeds) {
      batches[std::ranges::upper_bound(interims, index++) - interims.begin()].push_back(
          {cell, Task::Kind::seed, seed});
    }
  }
  int first = 0;
  for (const auto& [interim, tasks] : batches) {
    int last = first;
    for (const Task& task : tasks) {
      const auto tuning_cell = plan.tuning_cell(task.cell);
      const auto parent = find_seed(plan, plan.cells[task.cell].parent, task.number);
      stages[task] = std::max(
          {first, tuning_cell ? after_search[*tuning_cell] : 0, parent ? stages[*parent] + 1 : 0});
      last = std::max(last, stages[task]);
    }
    first = last + 1;
  }
  return stages;
}

}  // namespace posweep
