#pragma once

// Slurm and containers limit a job through its control groups, while it still sees the whole host.

namespace posweep {

/// This host's memory, or the job's limit where that is lower.
double host_memory_bytes();

/// The CPUs' worth of time that the job may use; infinite without a limit.
double cpu_quota();

}  // namespace posweep
