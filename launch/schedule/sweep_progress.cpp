#include "launch/schedule/sweep_progress.h"

#include "launch/sweep/cost.h"

namespace posweep {

std::vector<CurrentRun> selected_rows(const Plan& plan, RunTracker& tracker) {
  std::vector<CurrentRun> rows = tracker.current();
  std::erase_if(rows, [&](const CurrentRun& row) { return !plan.selected.contains(row.run.task); });
  return rows;
}

SweepProgress::SweepProgress(const Plan& plan)
    : plan_(plan),
      tracker_(plan.folder, plan.stored, {.log = DecisionLog(plan.folder.path())}),
      progress_(plan.sweep.name),
      ticker_(1, [this] { tick(); }) {}

void SweepProgress::tick() {
  if (!progress_.due()) {
    return;
  }
  tracker_.decisions().refresh();
  std::vector<CurrentRun> rows;
  double total = 0;
  double done = 0;
  for (const CostedRun& run : cost_runs(plan_, tracker_)) {
    if (run.certain) {
      rows.push_back(run.row);
      total += run.flops;
      done += run.flops - (run.row.view.blocked ? 0 : run.flops_left);
    }
  }
  progress_.update(done, total, "runs: " + count_statuses(rows));
}

}  // namespace posweep
