#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/config.h"
#include "support/options.h"

namespace posweep {

/// The cluster file of `posweep submit`. Empty text and 0 leave a choice to Slurm.
struct Cluster {
  std::string partition;
  std::string cpu_partition;  // for the jobs that prepare and report
  std::string account;
  std::string time;
  std::optional<double> time_seconds;
  std::int64_t warning_seconds = 0;
  std::int64_t gpus_per_node = 0;
  std::string gpu_type;
  std::int64_t max_gpus = 0;
  std::int64_t runs_per_gpu = 1;
  std::int64_t ranks_per_node = 0;
  std::int64_t cpus_per_rank = 0;
  std::string memory;
  std::int64_t runs_per_job = 0;
  std::int64_t max_jobs = 0;
  std::int64_t max_queued = 0;
  std::int64_t max_array_size = 0;
  std::vector<std::string> setup;  // shell code
  std::string launcher;            // shell code; empty for ours
  std::vector<std::string> options;
  std::vector<std::string> cpu_options;
};

/// `file` may be null.
Cluster read_cluster(const Config& file);
std::vector<OptionInfo> cluster_keys();

/// A login node cannot ask the cards, so only a `gpu_type` that names an old one says no. A job
/// whose card lacks bf16 all the same refuses to start, and says what to set.
bool has_gpus_with_bf16(const Cluster& cluster);

/// Reads Slurm's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
std::optional<double> parse_slurm_time(const std::string& text);

}  // namespace posweep
