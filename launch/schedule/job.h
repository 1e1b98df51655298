#pragma once

#include <functional>

#include "launch/sweep/plan.h"

namespace posweep {

/// A plan and where its results go.
struct Work {
  Plan plan;
  SweepFolder folder;
};

/// One start of the program, alone or as the ranks of one launcher, that trains runs.
struct Job {
  int expected_ranks = 0;  // 0: as many as the launcher says
  int threads = 0;         // a rank; 0: its share of the host
  /// On every rank. Checks the input, and writes nothing to the folder.
  std::function<Work()> read;
  /// On rank 0, once all input is checked and the data prepared. Gives the runs their folders.
  std::function<void(Work&)> begin;
  /// On rank 0, unless the job crashed. It is `cut_short` by a request to stop, or for lack of a
  /// GPU.
  std::function<void(const Work&, bool cut_short)> end;
};

/// Returns the exit code, the same on every rank, having reported any fault once.
int run_job(const Job& job);

/// Makes the plan's runs those of the folder's tables, and says which it supersedes.
void adopt_plan(Work& work);

/// Lets the wanted runs that were given up be tried again.
void forgive_wanted_runs(const Work& work);

}  // namespace posweep
