#include "launch/folder/decisions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "support/hash.h"

namespace posweep {
namespace {

using Kind = Readiness::Kind;

constexpr Readiness kNever{Kind::never, false};

void fill_in(ListedRun& run, const ResolvedRuns& resolved, const SeedId& seed) {
  run.seed = seed.seed;
  run.overrides = resolved.overrides;
  run.size = resolved.size;
  run.id = seed.id;
}

const ListedRun* find_trial(const std::vector<ListedRun>& trials, Task task) {
  const auto found = std::ranges::find(trials, task, &ListedRun::task);
  return found == trials.end() ? nullptr : &*found;
}

Overrides merged(Overrides first, const Overrides& second) {
  first.insert(second.begin(), second.end());
  return first;
}

}  // namespace

Decisions::Decisions(const FolderPlan& plan, DecisionLog log, RunResult result, Resolver resolve)
    : plan_(plan),
      log_(std::move(log)),
      result_(std::move(result)),
      resolve_(std::move(resolve)),
      has_bayesian_cells_(
          std::ranges::any_of(plan.cells, &SearchSpace::is_bayesian, &CellPlan::space)) {}

const Decisions::CellState& Decisions::state_of(std::size_t cell) {
  if (has_bayesian_cells_) {
    grants();  // A new challenge drops states, so that must come before anyone refers to one.
  }
  if (const auto known = cells_.find(cell); known != cells_.end()) {
    return known->second;
  }
  CellState state;
  choose(cell, state);
  while (list_seeds(cell, state)) {
  }
  if (state.tuned && plan_.cells[cell].space.is_bayesian()) {
    challenge(cell, state);
  }
  return cells_.emplace(cell, std::move(state)).first->second;
}

void Decisions::choose(std::size_t cell, CellState& state) {
  const CellPlan& own = plan_.cells.at(cell);
  if (own.timed) {
    const auto speed = follow(cell, Task::Kind::timing, own.key + "-speed", state);
    if (!speed) {
      return;
    }
    state.speed = *speed;
  }
  if (own.searches()) {
    if (own.starts_from && !SearchHistory(log_.read(own.key)).choice) {
      const CellState& smaller = state_of(*own.starts_from);
      if (!smaller.tuned) {
        state.waits_for = smaller.waits_for;
        return;
      }
      state.tuned = own.space.restrict(*smaller.tuned);
    }
    state.tuned = follow(cell, Task::Kind::trial, own.key, state);
  } else if (own.choice_from) {
    while (take_choice(cell, state)) {
    }
  } else {
    state.tuned.emplace();
  }
  if (state.tuned) {
    state.choice = merged(*state.tuned, state.speed);
  }
}

void Decisions::challenge(std::size_t cell, CellState& state) {
  const CellPlan& own = plan_.cells[cell];
  // After --retune, another choice has another challenge.
  state.challenge_key = fmt::format("{}-{:.8}", own.key,
                                    sha256(fmt::format("{}", state.tuned.value_or(Overrides()))));
  state.challenged = grants().challenges.contains(state.challenge_key);
  const auto better = state.challenged
                          ? follow(cell, Task::Kind::challenge, state.challenge_key, state)
                          : std::nullopt;
  if (!better || better == state.tuned) {
    return;
  }
  for (const auto& [seed, listed] : state.seeds) {
    if (result_(listed.run, {})) {
      state.replaced.push_back(listed.run);
    }
  }
  state.choice = merged(*better, state.speed);
  while (list_seeds(cell, state)) {
  }
}

std::optional<Overrides> Decisions::follow(std::size_t cell, Task::Kind kind,
                                           const std::string& key, CellState& state) {
  const CellPlan& own = plan_.cells[cell];
  const auto before = std::ssize(state.trials);
  const auto add_trial = [&]() -> ListedRun& {
    return state.trials.emplace_back(
        undecided_run(plan_, {cell, kind, std::ssize(state.trials) - before}));
  };
  while (true) {
    const SearchHistory history(log_.read(key));
    state.trials.resize(before);
    for (const ResolvedRuns& trial : history.trials) {
      fill_in(add_trial(), trial, trial.ids.at(0));
    }
    if (history.choice) {
      state.loss_key = kind == Task::Kind::trial ? history.loss_key : state.loss_key;
      return history.choice;
    }
    for (const ListedRun& trial : state.trials) {
      if (trial.task.kind != Task::Kind::timing
              ? !result_(trial, own.space.aim)
              : kind == Task::Kind::timing && !result_(trial, {})) {
        state.waits_for.push_back(trial.task);
      }
    }
    const bool due = state.waits_for.empty() && resolve_ && !own.key.empty();
    auto next = due ? decide_round({own, kind, state.trials, state.speed, state.tuned}, result_,
                                   std::bind_front(resolve_, cell))
                    : std::nullopt;
    if (!next) {
      break;
    }
    log_.append(key, std::move(*next));
  }
  // The first round rests on no result, so it has its rows even before it has ids.
  if (state.trials.empty()) {
    for (const Task& task : trials_of(plan_, cell, kind)) {
      if (!is_later_trial(plan_, task)) {
        state.waits_for.push_back(add_trial().task);
      }
    }
  }
  state.open = kind;
  return std::nullopt;
}

bool Decisions::take_choice(std::size_t cell, CellState& state) {
  const CellPlan& own = plan_.cells[cell];
  if (own.keeps_choice) {
    if (const SearchHistory history(log_.read(own.key)); history.choice) {
      state.tuned = history.choice;
      state.loss_key = history.loss_key;
      return false;
    }
  }
  const CellState& source = state_of(own.choice_from.value_or(cell));
  // A second stage must have the very values that its parent's weights were trained with.
  const std::optional<Overrides>& taken = own.parent ? source.choice : source.tuned;
  state.loss_key = source.loss_key;
  if (!taken) {
    state.waits_for = source.waits_for;
    return false;
  }
  state.tuned = own.space.restrict(*taken);
  const bool stores = own.keeps_choice && resolve_ && !own.key.empty();
  if (stores) {
    log_.append(own.key, {.choice = state.tuned, .loss_key = state.loss_key});
  }
  return stores;
}

bool Decisions::list_seeds(std::size_t cell, CellState& state) {
  const CellPlan& own = plan_.cells[cell];
  for (std::size_t index = 0; const std::int64_t seed : own.seeds) {
    ListedRun run = undecided_run(plan_, {cell, Task::Kind::seed, seed});
    run.overrides = state.choice;
    run.parent_id = own.parent ? state_of(*own.parent).seeds.at(seed).run.id : "";
    state.seeds[seed] = {std::move(run), index++};
  }
  // Stored ids hold for one choice and one parent. After --retune, others may be needed.
  const auto take_ids = [&](const ResolvedRuns& resolved) {
    for (const SeedId& seed : resolved.ids) {
      const auto found = state.seeds.find(seed.seed);
      if (found != state.seeds.end() && found->second.run.parent_id == seed.parent_id &&
          state.choice == resolved.overrides) {
        fill_in(found->second.run, resolved, seed);
      }
    }
  };
  take_ids(own.runs);
  if (!state.choice || !own.runs.ids.empty()) {
    return false;
  }
  for (const Decision& decision : log_.read(own.key)) {
    if (decision.seeds) {
      take_ids(*decision.seeds);
    }
  }
  ResolvedRuns missing{.overrides = *state.choice};
  for (const auto& [seed, listed] : state.seeds) {
    if (listed.run.id.empty() && (!own.parent || !listed.run.parent_id.empty())) {
      missing.ids.push_back({seed, listed.run.parent_id});
    }
  }
  if (missing.ids.empty() || !resolve_ || own.key.empty()) {
    return false;
  }
  const ResolvedRuns resolved = resolve_(cell, std::move(missing));
  if (!resolved.ids.empty()) {
    log_.append(own.key, {.seeds = resolved});
  }
  return !resolved.ids.empty();
}

Readiness Decisions::trial_readiness(Task task) {
  const CellPlan& own = plan_.cells.at(task.cell);
  const CellState& state = state_of(task.cell);
  if (find_trial(state.trials, task) != nullptr) {
    return {};
  }
  const Readiness after_own{Kind::waiting, false, state.waits_for};
  if (task.kind != Task::Kind::challenge) {
    const bool allowed = !own.starts_from || std::cmp_less(task.number, kMaxAdjustingRuns);
    return own.searches() && !state.choice && allowed ? after_own : kNever;
  }
  if (std::cmp_greater_equal(task.number, challenge_limit(own, state.trials))) {
    return kNever;
  }
  if (state.challenged) {
    return state.open ? after_own : kNever;
  }
  return own.may_be_challenged && grants().next_at
             ? Readiness{Kind::waiting, false, grants().waits_for}
             : kNever;
}

Readiness Decisions::readiness(Task task) {
  if (task.is_trial()) {
    return trial_readiness(task);
  }
  const CellPlan& own = plan_.cells.at(task.cell);
  const CellState& state = state_of(task.cell);
  // The first seeds need no interim analysis, which would read many runs' states.
  const std::size_t index = state.seeds.at(task.number).index;
  if (!own.interims.empty() && std::cmp_greater_equal(index, own.interims[0]) &&
      index >= seed_count(task.cell)) {
    // A cell that an analysis has passed over gets no seeds from the later ones.
    const bool may_grow = own.may_add_seeds && grants().next_at &&
                          std::cmp_greater_equal(seed_count(task.cell), *grants().next_at);
    return may_grow ? Readiness{Kind::waiting, false, grants().waits_for} : kNever;
  }
  if (!state.choice) {
    return {Kind::waiting, true, state.waits_for};
  }
  if (own.parent) {
    const ListedRun& parent = state_of(*own.parent).seeds.at(task.number).run;
    if (const Readiness before = readiness(parent.task); before.kind == Kind::waiting) {
      return {Kind::waiting, true, before.waits_for};
    }
    if (!result_(parent, {})) {
      return {Kind::waiting, true, {&parent.task, 1}};
    }
  }
  return {};
}

ListedRun Decisions::run(Task task) {
  const CellState& state = state_of(task.cell);
  if (!task.is_trial()) {
    return state.seeds.at(task.number).run;
  }
  const ListedRun* trial = find_trial(state.trials, task);
  return trial != nullptr ? *trial : undecided_run(plan_, task);
}

std::vector<ListedRun> Decisions::runs_of(std::size_t cell) {
  std::vector<ListedRun> runs = state_of(cell).trials;
  std::ranges::copy(state_of(cell).replaced, std::back_inserter(runs));
  for (const std::int64_t seed : std::span(plan_.cells[cell].seeds).first(seed_count(cell))) {
    runs.push_back(run({cell, Task::Kind::seed, seed}));
  }
  return runs;
}

bool Decisions::was_challenged(std::size_t cell) {
  return state_of(cell).challenged && !state_of(cell).open;
}

bool Decisions::was_tuned_under_another_eval(std::size_t cell) {
  const std::string& then = state_of(cell).loss_key;
  const std::string& now = plan_.cells[cell].loss_key;
  return plan_.cells[cell].searches() && !then.empty() && !now.empty() && then != now;
}

void Decisions::refresh() {
  // A cell whose seeds all have ids has nothing left to decide, unless it is being challenged.
  std::erase_if(cells_, [](const auto& entry) {
    return entry.second.open || std::ranges::any_of(entry.second.seeds, [](const auto& seed) {
             return seed.second.run.id.empty();
           });
  });
  if (grants_ && grants_->next_at) {
    grants_.reset();
  }
}

}  // namespace posweep
