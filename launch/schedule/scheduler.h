#pragma once

#include <string>
#include <vector>

#include "dist/communicator.h"
#include "launch/schedule/folder_watch.h"
#include "launch/schedule/signals.h"
#include "launch/sweep/plan.h"
#include "trainer/run/run.h"

namespace posweep {

/// What one rank brings to a job.
struct JobContext {
  const Plan& plan;
  Communicator& world;
  Resources resources;
  std::string job;  // Claimant::job
  StopRequests& stop;
  FolderWatch& watch;
  mutable bool retired = false;  // its GPU has failed, so it trains no more
};

/// The longest parallel.timeout of the sweep's runs.
double job_timeout(const Plan& plan);

/// Collective. Tries each rank's GPU, retires those that fail, and returns the others.
std::vector<int> working_ranks(const JobContext& context, Communicator& group);

/// Collective. Trains the selected runs until each is finished, failed or held by another job that
/// is seen to be alive, or until a stop is requested or the watch gives a reason to leave. False
/// if it ended because no rank has a working GPU. After an exception, abort the job.
bool train_selected_runs(const JobContext& context);

}  // namespace posweep
