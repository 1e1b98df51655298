#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

// Slurm's own programs, found on PATH. A failure is an exception that holds their message.

namespace posweep {

/// Refuses, as an InputError, a machine without sbatch.
void require_slurm();

/// Runs `command`, which starts with "sbatch", and returns the job's id.
std::string send_to_slurm(std::vector<std::string> command);

/// The array tasks that are waiting or running, each as "ARRAY_TASK".
std::set<std::string> queued_tasks();

/// The most tasks that one array may have; Slurm's default where it cannot be asked.
std::int64_t slurm_array_limit();

}  // namespace posweep
