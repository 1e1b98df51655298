#pragma once

#include "launch/sweep/plan.h"
#include "support/periodic.h"
#include "support/progress.h"

namespace posweep {

/// While it exists, says now and then how far the selected runs are, weighted by their FLOPs.
/// It reads their folders on its own thread, so no group ever waits for it.
class SweepProgress {
 public:
  explicit SweepProgress(const Plan& plan);

 private:
  void tick();

  const Plan& plan_;
  RunTracker tracker_;
  Progress progress_;
  Periodic ticker_;
};

/// The rows of results.csv that the plan has selected.
std::vector<CurrentRun> selected_rows(const Plan& plan, RunTracker& tracker);

}  // namespace posweep
