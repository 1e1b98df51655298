#include <fmt/format.h>

#include <algorithm>

#include "launch/cli/command.h"
#include "launch/folder/stored_plan.h"
#include "launch/sweep/plan.h"
#include "support/text.h"

namespace posweep {
namespace {

/// At the speed that the run has had so far.
std::string time_left(const CurrentRun& row, const RunState& stored) {
  const auto own_steps = static_cast<double>(stored.step - stored.trunk_steps);
  const auto left = static_cast<double>(row.run.size.steps - row.view.state.step);
  return own_steps > 0 ? fmt::format("; {} left", human_duration(stored.seconds * left / own_steps))
                       : "";
}

std::string remark_on(const CurrentRun& row, const SweepFolder& folder) {
  if (row.waits) {
    return row.run.overrides ? "waits for the run that it continues" : "waits for its tuning runs";
  }
  if (row.view.state.status == RunStatus::running) {
    const RunFolder own(folder.path() / row.folder);
    const std::vector<CurvePoint> curve = own.curve();
    return fmt::format(
        "on {}, process {}{}{}", row.view.lease.holder.host, row.view.lease.holder.pid,
        curve.empty() ? "" : fmt::format("; {} loss {:.3f}", curve.back().split, curve.back().loss),
        time_left(row, own.state()));
  }
  std::string cause = row.view.state.cause;
  std::ranges::replace(cause, '\n', ' ');
  return cause;
}

int print_status(const Invocation& given) {
  const SweepFolder folder(given.text("DIR"));
  const StoredPlan stored = open_plan(folder);
  if (stored.plan.cells.empty()) {
    throw InputError(
        {folder.path().string()},
        folder.exists() ? "no run has started here, or its plan.json is missing. `posweep run` "
                          "writes that; `submit --dry-run` only writes the scripts in slurm/"
                        : "no sweep has started here; give the folder that `posweep run` wrote, by "
                          "default results/NAME");
  }
  std::vector<CurrentRun> rows = stored.reader().current();
  if (given.has("--only")) {
    const Tasks matched = match_tasks(stored.plan, given.text("--only"));
    std::erase_if(rows, [&](const CurrentRun& row) { return !matched.contains(row.run.task); });
  }
  if (given.has("--unfinished")) {
    std::erase_if(rows, [](const CurrentRun& row) { return row.view.settled(); });
  }
  if (given.has("--json")) {
    for (const CurrentRun& row : rows) {
      fmt::print("{}\n", describe_run(row).canonical());
    }
    return kExitDone;
  }
  const RunNamer namer(stored.plan);
  std::vector<std::vector<std::string>> table = {namer.header()};
  table[0].insert(table[0].end(), {"run_id", "status", "step", "loss", "remark"});
  for (const CurrentRun& row : rows) {
    const ListedRun& run = row.run;
    const RunState& state = row.view.state;
    std::vector<std::string>& cells = table.emplace_back(namer.cells(run));
    cells.insert(
        cells.end(),
        {run.id, status_name(state.status), fmt::format("{}/{}", state.step, run.size.steps),
         state.loss ? fmt::format("{:.4f}", *state.loss) : "", remark_on(row, folder)});
  }
  fmt::print("{}\n{}\n", text_table(table, static_cast<int>(table[0].size())),
             count_statuses(rows));
  return kExitDone;
}

}  // namespace

Command status_command() {
  return {
      .name = "status",
      .summary = "Show every run's state, progress and, for failures, cause",
      .arguments = {{.name = "DIR", .help = "A sweep's folder", .required = true},
                    {"--only", "PATTERN", "Only the runs that match AXIS=GLOB[,AXIS=GLOB]"},
                    {"--unfinished", "", "Only the runs that are still to be trained or evaluated"},
                    {"--json", "", "Print a line of JSON per run"}},
      .run = print_status};
}

}  // namespace posweep
