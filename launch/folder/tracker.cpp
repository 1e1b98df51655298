#include "launch/folder/tracker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "launch/folder/stale.h"
#include "support/numbers.h"
#include "support/text.h"
#include "trainer/run/divergence.h"

namespace posweep {

RunTracker::RunTracker(SweepFolder folder, const FolderPlan& plan, TrackerOptions options)
    : folder_(std::move(folder)),
      plan_(plan),
      asker_(std::move(options.asker)),
      trusts_tables_(options.trusts_tables),
      tables_(folder_.path()),
      decisions_(plan, std::move(options.log), std::bind_front(&RunTracker::result, this),
                 std::move(options.resolve)) {}

RunView RunTracker::read(const ListedRun& run) {
  const RunFolder folder = folder_of(run);
  const CellPlan& cell = *run.cell;
  RunView view;
  // The lease first: a claim that follows then succeeds only if the state is still this one.
  view.lease = view_lease(folder, asker_);
  view.state = folder.state();
  if (trusts_tables_ && !std::filesystem::exists(folder.path())) {
    const std::optional<RunState> stored = tables_.finished_state(run);
    view.from_tables = stored.has_value();
    view.state = stored.value_or(RunState());
  }
  RunState& state = view.state;
  // The wanted key is unknown for a run that --only left out and whose data is not in the cache.
  const bool as_asked = cell.evaluation_key.empty() || state.evaluation_key == cell.evaluation_key;
  if (!state.damage.empty()) {
    state.status = RunStatus::pending;
    state.cause = state.damage;
  } else if (view.finished() && (as_asked || is_lost(state.status))) {
    return view;
  } else if (state.loss && !cell.loss_key.empty() && state.loss_key == cell.loss_key &&
             view.lease.crashes < kMaxCrashes) {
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
    state.tokens = state.step * run.size.batch_tokens;
  } else if (view.lease.crashes >= kMaxCrashes) {
    view.blocked = true;
    state.status = RunStatus::failed;
    state.cause = fmt::format(
        "its process died {} times without progress, last on {} (out of memory?); --retry-failed "
        "tries again",
        view.lease.crashes, view.lease.holder.host);
  } else if (state.status == RunStatus::running) {
    state.status = RunStatus::stopped;
    state.cause = "its job ended without saving";
  }
  return view;
}

RunView RunTracker::view(const ListedRun& run) {
  if (run.id.empty()) {
    return {};
  }
  if (const auto known = settled_.find(run.id); known != settled_.end()) {
    return known->second;
  }
  if (const auto parent = find_seed(plan_, run.cell->parent, run.seed);
      parent && is_lost(view(*parent).state.status)) {
    return {
        .state = {.status = RunStatus::diverged, .cause = "the run that it continues diverged"}};
  }
  try {
    const RunView found = read(run);
    return found.settled() ? settled_.emplace(run.id, found).first->second : found;
  } catch (const std::runtime_error& error) {
    // One unreadable folder must not hide the other runs.
    return {.state = {.status = RunStatus::failed, .cause = error.what()}, .blocked = true};
  }
}

std::string RunTracker::path_of(const ListedRun& run) {
  if (!folders_) {
    folders_ = folder_.find_run_folders();
  }
  if (run.id.empty()) {
    return "";
  }
  const auto found = folders_->find(run.id);
  return found == folders_->end() ? new_run_path(run) : found->second;
}

std::optional<Metric> RunTracker::result(const ListedRun& run, const Measure& measure) {
  const RunView seen = view(run);
  const bool of_training = measure.metric == kStepSeconds || measure.metric == kHalfwayLoss;
  if (measure.is_default() || of_training ? !seen.finished() : !seen.settled()) {
    return std::nullopt;
  }
  if (measure.metric == kStepSeconds) {
    return Metric{.value = seen.state.step_seconds};
  }
  if (measure.metric == kHalfwayLoss) {
    return Metric{.value = halfway_loss(folder_of(run).curve(), run.size.steps)};
  }
  if (measure.is_default() || !seen.state.loss) {
    return Metric{.protocol = seen.state.protocol, .value = seen.state.loss.value_or(HUGE_VAL)};
  }
  if (seen.from_tables) {
    return std::nullopt;  // nothing is to be decided on a metric that seems to be missing
  }
  std::vector<Metric> metrics = folder_of(run).metrics();
  std::erase_if(metrics, [&](const Metric& row) {
    return is_stale(seen, row.split, row.protocol, row.metric);
  });
  return measure
      .find_in(metrics, parse_integer(run.name().levels[Axis::seq_len]).value_or(0),
               seen.state.protocol)
      .value_or(Metric{.value = std::nan("")});
}

CurrentRun RunTracker::row_of(const ListedRun& run) {
  const auto tuned_part = [&](const std::optional<Overrides>& values) {
    return values ? std::optional(run.cell->space.restrict(*values)) : std::nullopt;
  };
  const bool chosen = tuned_part(decisions_.choice(run.task.cell)) == tuned_part(run.overrides);
  RunView seen = view(run);
  // A seed that a challenge has replaced is no task any more, so nobody evaluates it again.
  seen.to_evaluate = seen.to_evaluate && (chosen || run.task.is_trial());
  return {.run = run,
          .folder = path_of(run),
          .selected = chosen && run.task.kind != Task::Kind::timing &&
                      (run.overrides || !run.task.is_trial()),
          .waits = decisions_.readiness(run.task).kind == Readiness::Kind::waiting,
          .view = seen};
}

std::vector<CurrentRun> RunTracker::current() {
  decisions_.refresh();
  std::vector<CurrentRun> rows;
  for (std::size_t cell = 0; cell < plan_.cells.size(); ++cell) {
    for (const ListedRun& run : decisions_.runs_of(cell)) {
      rows.push_back(row_of(run));
    }
  }
  return rows;
}

Config describe_run(const CurrentRun& row) {
  const ListedRun& run = row.run;
  const RunState& state = row.view.state;
  const bool known = !run.id.empty();
  const std::optional<double> lr = run.lr();
  Config line = Config::map({{"run_id", known ? Config::text(run.id) : Config()},
                             {"folder", known ? Config::text(row.folder) : Config()},
                             {"encoding", Config::text(run.encoding())},
                             {"variant", Config::text(run.name().encoding)},
                             {"seed", Config::integer(run.seed)},
                             {"tuning", Config::flag(run.task.is_trial())},
                             {"lr", lr ? Config::number(*lr) : Config()},
                             {"status", Config::text(status_name(state.status))},
                             {"cause", Config::text(state.cause)},
                             {"step", Config::integer(state.step)},
                             {"steps", Config::integer(run.size.steps)},
                             {"loss", state.loss ? Config::number(*state.loss) : Config()}});
  for (const Axis axis : kAxes) {
    const Config level = Config::text(run.name().levels[axis]);
    const bool number = axis_info(axis).levels == LevelKind::whole_number;
    line.set(axis_name(axis), number ? Config::integer(level.as_integer(axis_name(axis))) : level);
  }
  return line;
}

std::vector<std::string> reuse_warnings(const std::vector<CurrentRun>& rows, Decisions& decisions) {
  std::set<std::size_t> tuned_otherwise;
  int missing = 0;
  int outdated = 0;
  int for_good = 0;
  std::vector<std::string> warnings;
  for (const CurrentRun& row : rows) {
    const RunView& view = row.view;
    if (decisions.was_tuned_under_another_eval(row.run.task.cell)) {
      tuned_otherwise.insert(row.run.task.cell);
    }
    missing += view.from_tables && view.finished() ? 1 : 0;
    outdated += view.outdated ? 1 : 0;
    for_good += view.outdated && !view.to_evaluate ? 1 : 0;
    if (!view.state.damage.empty()) {
      warnings.push_back(view.state.damage);
    }
  }
  if (!tuned_otherwise.empty()) {
    warnings.push_back(fmt::format(
        "{} of the searches ended before the way of measuring the loss changed. Their choices "
        "stand; `posweep run --retune` chooses again by today's losses",
        tuned_otherwise.size()));
  }
  if (missing > 0) {
    warnings.push_back(
        fmt::format("the folders of {} finished runs are missing, so their rows are those of the "
                    "earlier tables; `posweep run` would train them again",
                    missing));
  }
  if (outdated > 0) {
    warnings.push_back(fmt::format(
        "in {} of the runs the loss is current, but the other measurements are those of an earlier "
        "eval section, test split or list of lengths, so the tables leave them out{}",
        outdated,
        for_good == 0 ? "" : fmt::format("; {} kept no weights to evaluate again", for_good)));
  }
  return warnings;
}

std::string count_statuses(const std::vector<CurrentRun>& runs) {
  std::vector<std::string> counts;
  for (const RunStatus status :
       {RunStatus::done, RunStatus::abandoned, RunStatus::diverged, RunStatus::failed,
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
