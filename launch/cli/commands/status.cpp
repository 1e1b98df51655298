#include <fmt/format.h>

#include <algorithm>

#include "launch/cli/command.h"
#include "launch/folder/tracker.h"
#include "support/text.h"

namespace posweep {
namespace {

std::string remark_on(const CurrentRun& row) {
  if (!row.rate_known) {
    return "waits for its tuning runs";
  }
  if (row.view.state.status == RunStatus::running) {
    return fmt::format("on {}, process {}", row.view.lease.holder.host, row.view.lease.holder.pid);
  }
  std::string cause = row.view.state.cause;
  std::ranges::replace(cause, '\n', ' ');
  return cause;
}

int print_status(const Invocation& given) {
  const SweepFolder folder(given.text("DIR"));
  const RunList runs = folder.runs();
  if (runs.empty()) {
    throw InputError(
        {folder.path().string()},
        folder.exists()
            ? "no run has started here: `submit --dry-run` only writes the scripts in slurm/"
            : "no sweep has started here; give the folder that `posweep run` wrote, by "
              "default results/NAME");
  }
  const std::vector<CurrentRun> rows = RunTracker(folder, runs).current();
  if (given.has("--json")) {
    for (const CurrentRun& row : rows) {
      fmt::print("{}\n", describe_run(runs[row.index], row).canonical());
    }
    return kExitDone;
  }
  const RunNamer namer(runs);
  std::vector<std::vector<std::string>> table = {namer.header()};
  table[0].insert(table[0].end(), {"run_id", "status", "step", "loss", "remark"});
  for (const CurrentRun& row : rows) {
    const ListedRun& run = runs[row.index];
    const RunState& state = row.view.state;
    std::vector<std::string>& cells = table.emplace_back(namer.cells(run, row.rate_known));
    cells.insert(cells.end(),
                 {row.rate_known ? run.id : "", status_name(state.status),
                  fmt::format("{}/{}", state.step, run.steps),
                  state.loss ? fmt::format("{:.4f}", *state.loss) : "", remark_on(row)});
  }
  fmt::print("{}\n{}\n", text_table(table, static_cast<int>(table[0].size())),
             count_statuses(rows));
  return kExitDone;
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .summary = "Show every run's state, progress and, for failures, cause",
          .arguments = {{.name = "DIR", .help = "A sweep's folder", .required = true},
                        {"--json", "", "Print a line of JSON per run"}},
          .run = print_status};
}

}  // namespace posweep
