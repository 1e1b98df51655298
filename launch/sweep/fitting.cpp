// What a plan takes over from its folder, so that an edit of the sweep file retrains only what the
// user changed.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "launch/folder/run_config.h"
#include "launch/folder/stored_plan.h"
#include "launch/sweep/plan.h"

namespace posweep {
namespace {

/// By default a trunk is tuned at its longest budget. But where one of its budgets has a choice
/// already, as when a longer one is added, the others take that.
void keep_tuning_budgets(std::vector<CellPlan>& cells, DecisionLog& log) {
  const auto next_size = [&](std::size_t cell) {
    return cells[cells[cell].choice_from.value_or(cell)].name.levels[Axis::size];
  };
  std::map<std::size_t, std::vector<std::size_t>> trunks;  // by their longest budgets
  for (std::size_t index = 0; index < cells.size(); ++index) {
    std::size_t longest = index;
    while (cells[longest].keeps_choice &&
           next_size(longest) == cells[index].name.levels[Axis::size]) {
      longest = cells[longest].choice_from.value_or(longest);
    }
    if (cells[longest].searches() || cells[longest].keeps_choice) {
      std::vector<std::size_t>& budgets = trunks[longest];
      budgets.insert(index == longest ? budgets.begin() : budgets.end(), index);
    }
  }
  const auto history = [&](std::size_t cell) { return SearchHistory(log.read(cells[cell].key)); };
  const auto searched = [&](std::size_t cell) { return !history(cell).trials.empty(); };
  for (const auto& [longest, budgets] : trunks) {
    // A budget that searched comes before one that only kept the choice of a budget that has gone.
    const std::size_t tuned = *std::ranges::max_element(budgets, {}, [&](std::size_t cell) {
      return std::pair(searched(cell), history(cell).choice.has_value());
    });
    // A size that took its choice from a smaller one keeps it when a larger size is added.
    const auto smaller = cells[longest].keeps_choice ? cells[longest].choice_from
                         : history(tuned).choice     ? cells[longest].starts_from
                                                     : std::nullopt;
    for (const std::size_t cell : budgets) {
      const bool covered = std::ranges::all_of(cells[cell].space.keys, [&](const TunedKey& own) {
        return std::ranges::count(cells[tuned].space.keys, own.key, &TunedKey::key) > 0;
      });
      cells[cell].keeps_choice = cell != tuned && !searched(cell) && covered;
      cells[cell].choice_from = cells[cell].keeps_choice ? std::optional(tuned) : std::nullopt;
    }
    if (smaller && !searched(tuned)) {
      cells[tuned].keeps_choice = true;
      cells[tuned].choice_from = smaller;
    }
  }
}

/// The selected cells, and those that only took the choice of one. Left alone, these would keep
/// values that no trial in the tables has chosen.
std::set<std::size_t> cells_to_retune(const Plan& plan, DecisionLog& log) {
  const std::set<std::size_t> selected = plan.selected_cells();
  std::set<std::size_t> cells;
  for (std::size_t cell = 0; cell < plan.stored.cells.size(); ++cell) {
    std::optional source = cell;
    while (source && !selected.contains(*source)) {
      const CellPlan& own = plan.stored.cells[*source];
      const auto taken_from = own.choice_from ? own.choice_from : own.starts_from;
      source = SearchHistory(log.read(own.key)).trials.empty() ? taken_from : std::nullopt;
    }
    if (source) {
      cells.insert(cell);
    }
  }
  return cells;
}

/// A job that is still running will put new runs under the names that it planned with.
void keep_folder_names(std::vector<CellPlan>& cells, const std::vector<CellPlan>& before) {
  std::map<std::string, const CellPlan*> by_key;
  for (const CellPlan& cell : before) {
    by_key.emplace(cell.key, &cell);
  }
  std::map<CellName, CellName> renamed;  // so that duplicates stay together
  for (const CellPlan& cell : cells) {
    if (!cell.key.empty() && by_key.contains(cell.key)) {
      renamed.emplace(cell.folder_name, by_key[cell.key]->folder_name);
    }
  }
  for (CellPlan& cell : cells) {
    cell.folder_name = renamed.emplace(cell.folder_name, cell.folder_name).first->second;
  }
}

std::map<std::string, std::string> started_runs(const StoredPlan& stored) {
  RunTracker tracker = stored.reader();
  std::map<std::string, std::string> on_disk = stored.folder.find_run_folders();
  std::map<std::string, std::string> started;
  for (const CurrentRun& row : tracker.current()) {
    if (row.view.state.step > 0) {
      started[row.run.id] = row.folder;
    }
  }
  for (const std::string& id : tracker.tables().finished_ids()) {  // in case the plan is damaged
    if (on_disk.contains(id)) {
      started.emplace(id, on_disk[id]);
    }
  }
  return started;
}

}  // namespace

Sweep keep_tuning_seed(Sweep sweep, const SweepFolder& folder) {
  if (sweep.tuning_seed_given ||
      std::ranges::all_of(sweep.cells, &SearchSpace::empty, &SweepCell::space)) {
    return sweep;
  }
  const std::vector<CellPlan> stored = open_plan_if_whole(folder).plan.cells;
  const auto tuned = std::ranges::find_if(stored, &CellPlan::searches);
  const std::int64_t seed = tuned == stored.end() ? sweep.tuning_seed : tuned->tuning_seeds.at(0);
  if (seed == sweep.tuning_seed) {
    return sweep;
  }
  for (const SweepCell& cell : sweep.cells) {
    if (std::ranges::count(cell.seeds, seed) > 0) {
      throw InputError(
          {sweep.source.file.where().file},
          fmt::format("seed {} chose the rates in {}, and a run that chose its rate must enter no "
                      "verdict; add another seed instead, or set tuning_seed: {} to tune anew",
                      seed, folder.path().string(), sweep.tuning_seed));
    }
  }
  sweep.tuning_seed = seed;
  sweep.source.assignments.push_back(fmt::format("tuning_seed={}", seed));  // for Slurm
  return sweep;
}

void Plan::begin_tuning_anew(DecisionLog& log) const {
  for (const std::size_t cell : retune ? cells_to_retune(*this, log) : std::set<std::size_t>()) {
    const std::string& key = stored.cells[cell].key;
    while (true) {  // until no other job has come between
      const SearchHistory history(log.read(key));
      if (history.trials.empty() && !history.choice) {
        break;
      }
      log.append(key, {.retune = true});
    }
  }
}

void Plan::keep_started_seeds(Decisions& decisions) const {
  if (!started.empty()) {
    const auto ids = std::views::keys(started);
    decisions.keep_seeds({ids.begin(), ids.end()});
  }
}

Plan fit_to_folder(Plan plan) {
  StoredPlan before = open_plan_if_whole(plan.folder);
  plan.started = started_runs(before);
  plan.preview_log = std::move(before.log);
  plan.begin_tuning_anew(plan.preview_log);
  keep_tuning_budgets(plan.stored.cells, plan.preview_log);
  keep_folder_names(plan.stored.cells, before.plan.cells);
  plan.selected = with_prerequisites(plan.stored, std::move(plan.selected));
  RunTracker preview = plan.preview();
  plan.keep_started_seeds(preview.decisions());
  plan.preview_log = preview.decisions().log();
  reject_changed_code(plan);
  return plan;
}

void reject_changed_code(const Plan& plan) {
  const auto code_of = [](const SweepCell& cell) { return python_sources(cell.spec.encoding); };
  if (std::ranges::all_of(plan.sweep.cells, &PythonFiles::empty, code_of)) {
    return;
  }
  RunTracker tracker = plan.preview();
  for (const CurrentRun& row : tracker.current()) {
    const PythonFiles code = code_of(plan.sweep.cells[row.run.task.cell]);
    if (code.empty() || row.view.state.step == 0 || row.folder.empty()) {
      continue;
    }
    // Reading a run's stored settings compares their fingerprint with today's.
    const Config config = read_run_config(tracker.folder_of(row.run));
    if (std::ranges::equal(std::views::values(python_sources(config)), std::views::values(code))) {
      read_run_spec(config.at("settings"));
    }
  }
}

}  // namespace posweep
