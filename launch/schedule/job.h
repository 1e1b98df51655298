#pragma once

#include <functional>

#include "launch/sweep/plan.h"

namespace posweep {

/// One start of the program, alone or as the ranks of one launcher, that trains runs.
struct Job {
  int expected_ranks = 0;  // 0: as many as the launcher says
  int threads = 0;         // a rank; 0: its share of the host
  /// On every rank. Checks the input, and writes nothing to the folder.
  std::function<RunGraph()> read;
  /// On rank 0, once the data is prepared. Gives the runs their folders.
  std::function<Plan(Plan)> place = posweep::place;
  /// On rank 0, once all input is checked.
  std::function<void(const Plan&)> begin = [](const Plan&) {};
  /// On rank 0, unless the job crashed. It is `cut_short` by a request to stop, or for lack of a
  /// GPU.
  std::function<void(const Plan&, bool cut_short)> end;
};

/// Returns the exit code, the same on every rank, having reported any fault once.
int run_job(const Job& job);

/// Makes the plan's runs those of the folder's tables, and says which it supersedes.
void adopt_plan(const Plan& plan);

/// Lets the wanted runs that were given up be tried again.
void forgive_wanted_runs(const Plan& plan);

}  // namespace posweep
