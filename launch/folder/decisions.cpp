#include "launch/folder/decisions.h"

#include <algorithm>
#include <utility>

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

/// The next round of the cell's search, or its choice, from trials that have these losses. Empty
/// where the trials cannot be given ids.
std::optional<Decision> decide_round(const CellPlan& cell, const std::vector<ListedRun>& trials,
                                     const std::map<std::string, double>& losses,
                                     const std::function<ResolvedRuns(ResolvedRuns)>& resolve) {
  // The search numbers the tuning seeds. Those that it has used keep their numbers.
  std::vector<std::int64_t> seeds;
  const auto number_of = [&](std::int64_t seed) {
    if (std::ranges::count(seeds, seed) == 0) {
      seeds.push_back(seed);
    }
    return static_cast<int>(std::ranges::find(seeds, seed) - seeds.begin());
  };
  std::vector<analysis::Trial> tried;
  tried.reserve(trials.size());
  for (const ListedRun& trial : trials) {
    tried.push_back({cell.space.setting_of(trial.overrides.value_or(Overrides())),
                     number_of(trial.seed), losses.at(trial.id)});
  }
  std::ranges::for_each(cell.tuning_seeds, number_of);

  const analysis::Round round = analysis::next_round(cell.space.search(), tried);
  Decision decision{.rule = analysis::kSearchVersion, .results = losses};
  if (round.choice) {
    decision.choice = cell.space.overrides_of(*round.choice);
    decision.loss_key = cell.loss_key;
  }
  for (const analysis::Trial& trial : round.trials) {
    decision.trials.push_back(resolve(
        {.overrides = cell.space.overrides_of(trial.setting), .ids = {{seeds.at(trial.seed)}}}));
    if (decision.trials.back().ids.empty()) {
      return std::nullopt;
    }
  }
  return decision;
}

}  // namespace

const Decisions::CellState& Decisions::state_of(std::size_t cell) {
  if (const auto known = cells_.find(cell); known != cells_.end()) {
    return known->second;
  }
  const CellPlan& own = plan_.cells.at(cell);
  CellState state;
  if (own.space.empty()) {
    state.choice.emplace();
  } else {
    while (own.choice_from ? take_choice(cell, state) : follow_search(cell, state)) {
    }
  }
  while (list_seeds(cell, state)) {
  }
  return cells_.emplace(cell, std::move(state)).first->second;
}

bool Decisions::follow_search(std::size_t cell, CellState& state) {
  const CellPlan& own = plan_.cells[cell];
  const SearchHistory history(log_.read(own.key));
  state = {.choice = history.choice, .loss_key = history.loss_key};
  const auto add_trial = [&]() -> ListedRun& {
    return state.trials.emplace_back(
        undecided_run(plan_, {cell, Task::Kind::trial, std::ssize(state.trials)}));
  };
  for (const ResolvedRuns& trial : history.trials) {
    fill_in(add_trial(), trial, trial.ids.at(0));
  }
  if (state.choice) {
    return false;
  }
  std::map<std::string, double> losses;
  for (const ListedRun& trial : state.trials) {
    if (const auto result = result_(trial, {})) {
      losses[trial.id] = result->value;
    } else {
      state.waits_for.push_back(trial.task);
    }
  }
  if (state.waits_for.empty() && resolve_ && !own.key.empty()) {
    if (auto next = decide_round(own, state.trials, losses, std::bind_front(resolve_, cell))) {
      log_.append(own.key, std::move(*next));
      return true;
    }
  }
  // The first round rests on no result, so it has its rows even before it has ids.
  for (auto left = history.trials.empty() ? own.space.search().first_trials().size() : 0; left > 0;
       --left) {
    state.waits_for.push_back(add_trial().task);
  }
  return false;
}

bool Decisions::take_choice(std::size_t cell, CellState& state) {
  const CellPlan& own = plan_.cells[cell];
  if (own.keeps_choice) {
    if (const SearchHistory history(log_.read(own.key)); history.choice) {
      state = {.choice = history.choice, .loss_key = history.loss_key};
      return false;
    }
  }
  const CellState& source = state_of(own.choice_from.value_or(cell));
  state = {.loss_key = source.loss_key, .waits_for = source.waits_for};
  if (!source.choice) {
    return false;
  }
  state.choice = own.space.restrict(*source.choice);
  const bool stores = own.keeps_choice && resolve_ && !own.key.empty();
  if (stores) {
    log_.append(own.key, {.choice = state.choice, .loss_key = state.loss_key});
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

Readiness Decisions::readiness(Task task) {
  const CellPlan& own = plan_.cells.at(task.cell);
  const CellState& state = state_of(task.cell);
  if (task.is_trial()) {
    if (task.number < std::ssize(state.trials)) {
      return {};
    }
    return own.searches() && !state.choice ? Readiness{Kind::waiting, false, state.waits_for}
                                           : kNever;
  }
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
  return task.number < std::ssize(state.trials) ? state.trials[task.number]
                                                : undecided_run(plan_, task);
}

std::vector<ListedRun> Decisions::runs_of(std::size_t cell) {
  std::vector<ListedRun> runs = state_of(cell).trials;
  for (const std::int64_t seed : std::span(plan_.cells[cell].seeds).first(seed_count(cell))) {
    runs.push_back(run({cell, Task::Kind::seed, seed}));
  }
  return runs;
}

bool Decisions::was_tuned_under_another_eval(std::size_t cell) {
  const std::string& then = state_of(cell).loss_key;
  const std::string& now = plan_.cells[cell].loss_key;
  return plan_.cells[cell].searches() && !then.empty() && !now.empty() && then != now;
}

void Decisions::refresh() {
  // A cell whose seeds all have ids has nothing left to decide.
  std::erase_if(cells_, [](const auto& entry) {
    return std::ranges::any_of(entry.second.seeds,
                               [](const auto& seed) { return seed.second.run.id.empty(); });
  });
  if (grants_ && grants_->next_at) {
    grants_.reset();
  }
}

}  // namespace posweep
