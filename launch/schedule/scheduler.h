#pragma once

#include <string>

#include "dist/communicator.h"
#include "launch/schedule/signals.h"
#include "launch/sweep/plan.h"
#include "trainer/run.h"

namespace posweep {

/// What one rank brings to a job.
struct JobContext {
  const Plan& plan;
  const SweepFolder& folder;
  Communicator& world;
  Resources resources;
  std::string job;  // Claimant::job
  StopRequests& stop;
};

/// The longest parallel.timeout of the sweep's runs.
double job_timeout(const Plan& plan);

/// Collective. Trains the wanted runs until each is finished, failed or held by another job that
/// is seen to be alive, or until a stop is requested. After an exception, abort the job.
void train_wanted_runs(const JobContext& context);

}  // namespace posweep
