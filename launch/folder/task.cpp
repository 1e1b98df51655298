#include "launch/folder/task.h"

#include <algorithm>
#include <span>

namespace posweep {

namespace {

void add_trials(const FolderPlan& plan, std::size_t cell, Task::Kind kind, Tasks& tasks) {
  std::ranges::copy(trials_of(plan, cell, kind), std::inserter(tasks, tasks.end()));
}

/// A challenge may replace all the seeds that its cell has so far. So its trials bring the first
/// seeds with them, and an added seed brings those trials and the seeds of earlier analyses.
void add_challenges(const FolderPlan& plan, Tasks& tasks) {
  std::map<std::size_t, std::size_t> seeds_by_cell;
  for (const Task& task : tasks) {
    const CellPlan& own = plan.cells[task.cell];
    std::size_t seeds = 0;
    if (task.kind == Task::Kind::challenge) {
      seeds = own.interims.empty() ? own.seeds.size() : own.interims[0];
    } else if (!task.is_trial() && own.space.is_bayesian()) {
      const auto index = std::ranges::find(own.seeds, task.number) - own.seeds.begin();
      const auto next = std::ranges::upper_bound(own.interims, index);
      seeds = next == own.interims.begin() ? 0 : *std::prev(next);
    }
    if (seeds > 0) {
      seeds_by_cell[task.cell] = std::max(seeds_by_cell[task.cell], seeds);
    }
  }
  for (const auto& [cell, count] : seeds_by_cell) {
    add_trials(plan, cell, Task::Kind::challenge, tasks);
    for (const std::int64_t seed : std::span(plan.cells[cell].seeds).first(count)) {
      tasks.insert({cell, Task::Kind::seed, seed});
    }
  }
}

/// The search that must end before this cell's own can begin.
std::optional<std::size_t> search_before(const FolderPlan& plan, std::size_t cell) {
  const auto smaller = plan.cells[cell].starts_from;
  return smaller ? plan.tuning_cell(*smaller) : std::nullopt;
}

int stage_of_later_trials(const FolderPlan& plan, std::size_t cell) {
  const auto before = search_before(plan, cell);
  return 1 + (before ? stage_of_later_trials(plan, *before) : 0);
}

}  // namespace

std::vector<Task> trials_of(const FolderPlan& plan, std::size_t cell, Task::Kind kind) {
  const CellPlan& own = plan.cells[cell];
  const bool searches =
      kind == Task::Kind::trial ? own.searches() : own.space.is_bayesian() && !own.parent;
  const std::size_t most = searches ? own.space.most_trials() : 0;
  std::vector<Task> trials(kind == Task::Kind::timing ? static_cast<std::size_t>(own.timed) : most);
  for (std::int64_t number = 0; Task& trial : trials) {
    trial = {cell, kind, number++};
  }
  return trials;
}

bool is_later_trial(const FolderPlan& plan, Task task) {
  const CellPlan& own = plan.cells[task.cell];
  return task.kind == Task::Kind::challenge ||
         (task.kind == Task::Kind::trial &&
          (own.timed || own.starts_from || task.number >= std::ssize(own.space.first_trials())));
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
    for (const auto kind : {Task::Kind::timing, Task::Kind::trial, Task::Kind::challenge}) {
      add_trials(plan, cell, kind, tasks);
    }
    for (const std::int64_t seed : plan.cells[cell].seeds) {
      tasks.insert({cell, Task::Kind::seed, seed});
    }
  }
  return tasks;
}

Tasks with_prerequisites(const FolderPlan& plan, Tasks tasks) {
  add_challenges(plan, tasks);
  std::set<std::size_t> searches;
  for (const Task& given : Tasks(tasks)) {
    for (std::optional task = given; task;
         task = find_seed(plan, plan.cells[task->cell].parent, task->number)) {
      tasks.insert(*task);
      add_trials(plan, task->cell, Task::Kind::timing, tasks);
      if (!task->is_trial() || is_later_trial(plan, *task)) {
        for (auto cell = plan.tuning_cell(task->cell); cell; cell = search_before(plan, *cell)) {
          searches.insert(*cell);
        }
      }
    }
  }
  for (const std::size_t cell : searches) {
    add_trials(plan, cell, Task::Kind::timing, tasks);
    add_trials(plan, cell, Task::Kind::trial, tasks);
  }
  return tasks;
}

std::map<Task, int> stages_of(const FolderPlan& plan) {
  std::map<Task, int> stages;
  std::map<std::size_t, int> after_search;           // by cell
  std::map<std::size_t, std::vector<Task>> batches;  // by the interim analyses that precede them
  std::vector<Task> challenges;
  for (std::size_t cell = 0; cell < plan.cells.size(); ++cell) {
    for (const Task& timing : trials_of(plan, cell, Task::Kind::timing)) {
      stages[timing] = 0;
    }
    std::ranges::copy(trials_of(plan, cell, Task::Kind::challenge), std::back_inserter(challenges));
    for (const Task& trial : trials_of(plan, cell)) {
      stages[trial] = is_later_trial(plan, trial) ? stage_of_later_trials(plan, cell) : 0;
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
      stages[task] = std::max({first, plan.cells[task.cell].timed ? 1 : 0,
                               tuning_cell ? after_search[*tuning_cell] : 0,
                               parent ? stages[*parent] + 1 : 0});
      last = std::max(last, stages[task]);
    }
    // They follow the first seeds.
    for (const Task& task : challenges) {
      stages[task] = last + 1;
    }
    first = last + (challenges.empty() ? 1 : 2);
    challenges.clear();
  }
  return stages;
}

}  // namespace posweep
