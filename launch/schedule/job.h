#pragma once

#include <functional>

#include "launch/sweep/plan.h"

namespace posweep {

/// One start of the program, alone or as the ranks of one launcher, that trains runs.
struct Job {
  int expected_ranks = 0;  // 0: as many as the launcher says
  int threads = 0;         // a rank; 0: its share of the host
  /// On every rank, which is told whether all ranks have a GPU with bf16. Checks the input, and
  /// writes nothing to the folder.
  std::function<TaskGraph(bool gpus_have_bf16)> read;
  /// On rank 0, once the data is prepared.
  std::function<Plan(Plan)> fit = fit_to_folder;
  /// On rank 0, once all input is checked.
  std::function<void(const Plan&)> begin = [](const Plan&) {};
  /// On rank 0, unless the job crashed. It is `cut_short` by a request to stop, or for lack of a
  /// GPU.
  std::function<void(const Plan&, bool cut_short)> end;
};

/// Returns the exit code, the same on every rank, having reported any fault once.
int run_job(const Job& job);

/// Whether this process would take a GPU that has bf16.
bool has_gpu_with_bf16(int local_rank);

}  // namespace posweep
