#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "launch/slurm/cluster.h"

// Slurm's own programs, found on PATH. A failure is an exception that holds their message.

namespace posweep {

/// Whether sbatch is on PATH.
bool has_slurm();
/// Throws an InputError if sbatch is not on PATH.
void require_slurm();

/// Returns the job's id, as "ID" or "ID;CLUSTER". `dependency` may be empty.
std::string send_to_slurm(const std::filesystem::path& script, const std::string& dependency);

struct QueuedTask {
  bool ending = false;  // it is being cancelled or requeued
  std::string held;     // the reason, where it will not start by itself
};

/// This user's jobs, each as "ID" or "ARRAY_TASK". An empty `cluster` is the local one.
std::map<std::string, QueuedTask> queued_tasks(const std::string& cluster);

/// The most tasks that one array may have, or 0 where arrays are forbidden. Slurm's default where
/// it cannot be asked.
std::int64_t slurm_array_limit();

/// Whether jobs that have no `launcher` must start their ranks with mpirun, since srun cannot.
/// Throws an InputError where their launcher is known not to work.
bool needs_mpirun(const Cluster& cluster, bool several_ranks);

/// Empty where none is on PATH.
std::filesystem::path find_mpirun();

}  // namespace posweep
