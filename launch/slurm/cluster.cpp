#include "launch/slurm/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

/// A line break would end an #SBATCH line, and what follows it would be run.
std::string one_line(const Config& value, const std::string& key) {
  std::string text(trim(value.as_text(key)));
  if (std::ranges::any_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x20; })) {
    throw InputError(value.where(),
                     fmt::format("{} must be one line, but is {}", key, quote(text)));
  }
  return text;
}

std::string read_line(Options& options, const std::string& key, const std::string& help) {
  const Config* given = options.take(key, help);
  return given == nullptr ? "" : one_line(*given, key);
}

std::vector<Config> read_list(Options& options, const std::string& key, const std::string& help) {
  const Config* given = options.take(key, help);
  return given == nullptr || given->is_null() ? std::vector<Config>() : given->as_list();
}

std::vector<std::string> read_sbatch_options(Options& options, const std::string& key,
                                             const std::string& help) {
  std::vector<std::string> lines;
  for (const Config& item : read_list(options, key, help)) {
    const std::string& line = lines.emplace_back(one_line(item, key));
    const std::string name = line.substr(0, line.find('='));
    if (!name.starts_with("--") || name.find_first_of(" \"'#\\") != std::string::npos) {
      throw InputError(item.where(),
                       fmt::format("each of {} is one long option of sbatch, as in --qos=high or "
                                   "--exclusive, but one is {}",
                                   key, quote(line)));
    }
    for (const char* ours : {"--array", "--dependency", "--signal", "--ntasks", "--chdir"}) {
      if (name == ours) {
        throw InputError(item.where(), name + " is set by posweep for each job; remove it");
      }
    }
  }
  return lines;
}

void read_time(Options& options, Cluster& cluster) {
  cluster.time = read_line(options, "time", "each job's time limit, as in 12:00:00");
  const bool unlimited = parse_slurm_time(cluster.time) == 0 ||
                         lowercase(cluster.time) == "unlimited" ||
                         lowercase(cluster.time) == "infinite";
  cluster.time_seconds = unlimited ? std::nullopt : parse_slurm_time(cluster.time);
  if (!cluster.time.empty() && !unlimited && !cluster.time_seconds) {
    options.reject("time",
                   fmt::format("must be minutes, H:MM:SS or D-HH:MM:SS, as in 12:00:00, but "
                               "is {}",
                               quote(cluster.time)));
  }
  const double limit = cluster.time_seconds.value_or(1e9);
  cluster.warning_seconds =
      options
          .optional_integer("warning_seconds", Range::between(1, 65535),
                            "how long before the limit runs start to save; by default 300, or a "
                            "quarter of time if less")
          .value_or(static_cast<std::int64_t>(std::clamp(limit / 4, 1.0, 300.0)));
  if (static_cast<double>(cluster.warning_seconds) >= limit) {
    options.reject(options.has("warning_seconds") ? "warning_seconds" : "time",
                   "leaves no time to train; raise time");
  }
}

Cluster read_keys(Options& options) {
  const auto count = [&](const char* key, std::int64_t default_value, const char* help) {
    return options.integer(key, default_value,
                           Range::between(static_cast<double>(default_value), 1e6), help);
  };
  Cluster cluster;
  cluster.partition = read_line(options, "partition", "of the training jobs");
  cluster.cpu_partition = read_line(options, "cpu_partition",
                                    "of the jobs that prepare and report; by default the same");
  cluster.account = read_line(options, "account", "to charge");
  read_time(options, cluster);
  cluster.gpus_per_node = count("gpus_per_node", 0, "0 asks for no GPUs");
  cluster.gpu_type = read_line(options, "gpu_type", "as in --gres=gpu:TYPE:N");
  cluster.max_gpus = count("max_gpus", 0, "the most GPUs in use at once; 0 for no limit");
  cluster.runs_per_gpu = count("runs_per_gpu", 1, "one-rank runs that share a GPU");
  cluster.ranks_per_node =
      count("ranks_per_node", 0, "without GPUs, the most ranks on a node; 0 keeps each run on one");
  cluster.cpus_per_rank = count("cpus_per_rank", 0, "CPUs for each rank; 0 leaves it to Slurm");
  cluster.memory = read_line(options, "memory", "for each node of a job, as in 64G");
  cluster.runs_per_job = count("runs_per_job", 0, "0 packs by estimated time");
  cluster.max_jobs = count("max_jobs", 0, "the most training jobs running at once; 0 for no limit");
  cluster.max_queued =
      count("max_queued", 0,
            "the most jobs that one submission may queue, array tasks included; 0 for no limit");
  cluster.max_array_size = count("max_array_size", 0, "0 asks Slurm");
  for (const Config& item :
       read_list(options, "setup",
                 "shell lines that start every job, in the folder that you submitted from")) {
    cluster.setup.emplace_back(trim(item.as_text("a line of setup (quote one that holds ': ')")));
  }
  cluster.launcher = read_line(options, "launcher", "srun, mpirun, or a command of your own");
  cluster.options =
      read_sbatch_options(options, "options", "further options of sbatch, as in [--qos=high]");
  cluster.cpu_options = read_sbatch_options(
      options, "cpu_options", "those of the jobs that prepare and report, instead of options");
  options.finish();
  if (!options.has("cpu_options")) {
    cluster.cpu_options = cluster.options;
  }
  for (const char* key : {"gpu_type", "max_gpus", "runs_per_gpu"}) {
    if (options.has(key) && cluster.gpus_per_node == 0) {
      options.reject(key, "needs gpus_per_node, without which jobs ask for no GPU");
    }
  }
  if (cluster.ranks_per_node > 0 && cluster.gpus_per_node > 0) {
    options.reject("ranks_per_node",
                   "is for clusters without GPUs, as a GPU has one rank; remove it");
  }
  return cluster;
}

}  // namespace

std::optional<double> parse_slurm_time(const std::string& text) {
  const std::size_t dash = text.find('-');
  const bool days = dash != std::string::npos;
  std::vector<std::string> parts = split(days ? text.substr(dash + 1) : text, ':');
  if (text.empty() || parts.empty() || parts.size() > 3 ||
      text.find_first_not_of("0123456789:-") != std::string::npos) {
    return std::nullopt;
  }
  double unit = days || parts.size() == 3 ? 3600 : 60;
  double seconds = 0;
  if (days) {
    const auto count = parse_integer(text.substr(0, dash));
    if (!count) {
      return std::nullopt;
    }
    seconds = 86400 * static_cast<double>(*count);
  }
  for (const std::string& part : parts) {
    const auto count = parse_integer(part);
    if (!count || *count < 0) {
      return std::nullopt;
    }
    seconds += unit * static_cast<double>(*count);
    unit /= 60;
  }
  return seconds;
}

Cluster read_cluster(const Config& file) {
  Options options(file, "");
  return read_keys(options);
}

bool has_gpus_with_bf16(const Cluster& cluster) {
  // These came before Ampere.
  constexpr std::array kOld = {"v100", "p100", "t4", "2080", "1080", "titan", "quadro"};
  return cluster.gpus_per_node > 0 && std::ranges::none_of(kOld, [&](const char* name) {
           return lowercase(cluster.gpu_type).find(name) != std::string::npos;
         });
}

std::vector<OptionInfo> cluster_keys() {
  Options options({}, "");
  read_keys(options);
  return options.known();
}

}  // namespace posweep
