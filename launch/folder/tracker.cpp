#include "launch/folder/tracker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/numbers.h"
#include "support/text.h"

namespace posweep {

RunTracker::RunTracker(SweepFolder folder, const RunList& runs, Claimant asker)
    : folder_(std::move(folder)),
      runs_(runs),
      asker_(std::move(asker)),
      decisions_(runs, std::bind_front(&RunTracker::result, this),
                 std::bind_front(&RunTracker::folder_for, this)) {}

RunView RunTracker::read(const ListedRun& run) const {
  const RunFolder folder = folder_.folder_of(run);
  RunView view;
  // The lease first: a claim that follows then succeeds only if the state is still this one.
  view.lease = view_lease(folder, asker_);
  view.state = folder.state();
  RunState& state = view.state;
  // The wanted key is unknown for a run that --only left out and whose data is not in the cache.
  const bool as_asked = run.evaluation_key.empty() || state.evaluation_key == run.evaluation_key;
  if (!state.damage.empty()) {
    state.status = RunStatus::pending;
    state.cause = state.damage;
  } else if (view.finished() && (as_asked || state.status == RunStatus::diverged)) {
    return view;
  } else if (state.loss && !run.loss_key.empty() && state.loss_key == run.loss_key &&
             view.lease.deaths < kMaxDeaths) {
    view.outdated = true;
    view.to_evaluate = folder.has_weights();
    state.status = RunStatus::done;
    state.cause = view.to_evaluate ? "to be evaluated again" : "kept no weights to evaluate again";
    return view;
  } else if (state.status == RunStatus::done) {
    state.status = RunStatus::pending;
    state.cause = "trained; to be evaluated again";
  }
  state.loss.reset();
  if (view.lease.held) {
    state.status = RunStatus::running;
    state.cause.clear();
    state.step = std::max(state.step, view.lease.step);
    state.tokens = state.step * run.batch_tokens;
  } else if (view.lease.deaths >= kMaxDeaths) {
    view.blocked = true;
    state.status = RunStatus::failed;
    state.cause = fmt::format(
        "its process died {} times without progress, last on {} (out of memory?); --retry-failed "
        "tries again",
        view.lease.deaths, view.lease.holder.host);
  } else if (state.status == RunStatus::running) {
    state.status = RunStatus::stopped;
    state.cause = "its job ended without saving";
  }
  return view;
}

RunView RunTracker::read_or_block(const ListedRun& run) const {
  try {
    return run.folder.empty() ? RunView() : read(run);
  } catch (const std::runtime_error& error) {
    // One unreadable folder must not hide the other runs.
    return {.state = {.status = RunStatus::failed, .cause = error.what()}, .blocked = true};
  }
}

RunView RunTracker::view(std::size_t index) {
  if (const auto known = settled_.find(index); known != settled_.end()) {
    return known->second;
  }
  if (decisions_.of(index).parent_diverged) {
    return {
        .state = {.status = RunStatus::diverged, .cause = "the run that it continues diverged"}};
  }
  RunView view = read_or_block(decisions_.run(index));
  if (view.settled()) {
    settled_.emplace(index, view);
  }
  return view;
}

RunView RunTracker::view_of(ListedRun run) {
  run.folder = run.id.empty() ? "" : folder_for(run);
  return read_or_block(run);
}

std::string RunTracker::folder_for(const ListedRun& run) {
  if (!folders_) {
    folders_ = folder_.find_run_folders();
    for (const ListedRun& listed : runs_) {
      if (!listed.folder.empty()) {
        (*folders_)[listed.id] = listed.folder;
      }
    }
  }
  const auto twin = run.rule->twin_cell;
  const CellName& name = twin ? runs_[rule_of(runs_, *twin).seeds.at(0)].name : run.name;
  return folders_->emplace(run.id, new_run_path(run, name)).first->second;
}

std::optional<Metric> RunTracker::result(std::size_t index, const Measure& measure) {
  const RunView seen = view(index);
  if (measure.is_default() ? !seen.finished() : !seen.settled()) {
    return std::nullopt;
  }
  if (measure.is_default() || !seen.state.loss) {
    return Metric{.protocol = seen.state.protocol, .value = seen.state.loss.value_or(HUGE_VAL)};
  }
  const ListedRun& run = decisions_.run(index);
  return measure
      .find_in(folder_.folder_of(run).metrics(),
               parse_integer(run.name.levels[Axis::seq_len]).value_or(0), seen.state.protocol)
      .value_or(Metric{.value = std::nan("")});
}

std::vector<CurrentRun> RunTracker::current() {
  decisions_.refresh();
  std::vector<CurrentRun> rows;
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const Decision& decision = decisions_.of(index);
    if (!decision.certain) {
      continue;
    }
    const ListedRun& run = decisions_.run(index);
    const bool waits = decision.kind == Decision::Kind::wait;
    const bool selected = run.role != RunRole::tuning || decisions_.choice_for(*run.rule) ==
                                                             analysis::Setting{run.lr, run.variant};
    rows.push_back({index, run, selected, waits, view(index)});
  }
  return rows;
}

Config describe_run(const CurrentRun& row) {
  const ListedRun& run = row.run;
  const RunState& state = row.view.state;
  const bool known = !run.id.empty();
  Config line = Config::map({{"run_id", known ? Config::text(run.id) : Config()},
                             {"folder", known ? Config::text(run.folder) : Config()},
                             {"encoding", Config::text(run.name.encoding)},
                             {"seed", Config::integer(run.seed)},
                             {"tuning", Config::flag(run.role == RunRole::tuning)},
                             {"lr", run.lr > 0 ? Config::number(run.lr) : Config()},
                             {"status", Config::text(status_name(state.status))},
                             {"cause", Config::text(state.cause)},
                             {"step", Config::integer(state.step)},
                             {"steps", Config::integer(run.steps)},
                             {"loss", state.loss ? Config::number(*state.loss) : Config()}});
  for (const Axis axis : kAxes) {
    const Config level = Config::text(run.name.levels[axis]);
    const bool number = axis_info(axis).levels == LevelKind::whole_number;
    line.set(axis_name(axis), number ? Config::integer(level.as_integer(axis_name(axis))) : level);
  }
  return line;
}

std::vector<std::string> reuse_warnings(const std::vector<CurrentRun>& rows) {
  std::set<std::string> rebuilt;
  int by_others = 0;
  int outdated = 0;
  int for_good = 0;
  std::vector<std::string> warnings;
  for (const auto& [index, run, selected, waits, view] : rows) {
    if (view.state.step > 0 && !run.program.empty() && view.state.programs != run.program) {
      rebuilt.insert(quote(run.name.encoding));
      ++by_others;
    }
    outdated += view.outdated ? 1 : 0;
    for_good += view.outdated && !view.to_evaluate ? 1 : 0;
    if (!view.state.damage.empty()) {
      warnings.push_back(view.state.damage);
    }
  }
  if (by_others > 0) {
    warnings.push_back(fmt::format(
        "another build of this program worked on {} of the runs of {}. If that encoding's code has "
        "changed since, their results are those of the old code: raise its revision, or use "
        "another --out",
        by_others, join({rebuilt.begin(), rebuilt.end()}, ", ")));
  }
  if (outdated > 0) {
    warnings.push_back(fmt::format(
        "in {} of the runs the loss is current, but the other measurements are those of an earlier "
        "eval section or list of lengths{}",
        outdated,
        for_good == 0 ? "" : fmt::format("; {} kept no weights to evaluate again", for_good)));
  }
  return warnings;
}

std::string count_statuses(const std::vector<CurrentRun>& runs) {
  std::vector<std::string> counts;
  for (const RunStatus status : {RunStatus::done, RunStatus::diverged, RunStatus::failed,
                                 RunStatus::running, RunStatus::stopped, RunStatus::pending}) {
    const auto count = std::ranges::count(
        runs, status, [](const CurrentRun& run) { return run.view.state.status; });
    if (count > 0) {
      counts.push_back(fmt::format("{} {}", count, status_name(status)));
    }
  }
  const auto again =
      std::ranges::count_if(runs, [](const CurrentRun& run) { return run.view.to_evaluate; });
  return join(counts, ", ") + (again > 0 ? fmt::format("; {} to evaluate again", again) : "");
}

}  // namespace posweep
