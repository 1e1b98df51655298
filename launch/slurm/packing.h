#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/slurm/cluster.h"
#include "launch/sweep/plan.h"

namespace posweep {

/// What each job of an array asks Slurm for.
struct JobShape {
  std::int64_t ranks = 1;
  std::int64_t nodes = 1;
  std::int64_t gpus = 0;  // over all nodes

  auto operator<=>(const JobShape&) const = default;
};

/// The runs of one job, as indices in the plan.
using JobRuns = std::vector<std::size_t>;

struct JobArray {
  JobShape shape;
  int wave = 0;               // its jobs wait for the arrays of earlier waves
  bool tuning = false;        // all its runs are trials
  bool plain = false;         // one ordinary job, where Slurm forbids arrays
  std::int64_t throttle = 0;  // the most jobs at once; 0 for no limit
  std::vector<JobRuns> jobs;
};

/// Stands for a run across submissions, before its data or its tuned rate is known.
std::string submission_key(const Plan& plan, std::size_t index);

/// Arrays of one shape each, by their waves, and none longer than `max_array_size`.
/// A run that does not fit the cluster is an InputError.
std::vector<JobArray> pack_runs(const Plan& plan, const std::vector<std::size_t>& indices,
                                const Cluster& cluster, std::int64_t max_array_size);

}  // namespace posweep
