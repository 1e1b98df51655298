#include "launch/schedule/sweep_progress.h"

namespace posweep {

std::vector<CurrentRun> wanted_rows(const Plan& plan, RunTracker& tracker) {
  std::vector<CurrentRun> rows = tracker.current();
  std::erase_if(rows, [&](const CurrentRun& row) { return !plan.wanted[row.index]; });
  return rows;
}

SweepProgress::SweepProgress(const Plan& plan)
    : plan_(plan),
      tracker_(plan.folder, plan.runs),
      progress_(plan.sweep.name),
      ticker_(1, [this] { tick(); }) {}

void SweepProgress::tick() {
  if (!progress_.due()) {
    return;
  }
  const std::vector<CurrentRun> rows = wanted_rows(plan_, tracker_);
  double total = 0;
  double done = 0;
  for (const CurrentRun& row : rows) {
    const ListedRun& run = plan_.runs[row.index];
    total += run.flops();
    done += row.view.finished() || row.view.blocked
                ? run.flops()
                : run.flops_per_step() * static_cast<double>(row.view.state.step);
  }
  progress_.update(done / total, "runs: " + count_statuses(rows));
}

}  // namespace posweep
