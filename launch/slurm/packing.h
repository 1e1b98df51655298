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

using JobTasks = std::vector<Task>;

struct JobArray {
  JobShape shape;
  int stage = 0;              // its jobs wait for the arrays of earlier stages
  bool tuning = false;        // all its runs are trials
  bool plain = false;         // one ordinary job, where Slurm forbids arrays
  std::int64_t throttle = 0;  // the most jobs at once; 0 for no limit
  std::vector<JobTasks> jobs;
};

/// Stands for a task across submissions, even before its data is prepared. A search's later trials
/// have one key, since they go to one job.
std::string submission_key(const Plan& plan, Task task);

/// Arrays of one shape each, by their stages, and none longer than `max_array_size`.
/// A run that does not fit the cluster is an InputError.
std::vector<JobArray> pack_tasks(const Plan& plan, const std::vector<Task>& tasks,
                                 const Cluster& cluster, std::int64_t max_array_size);

}  // namespace posweep
