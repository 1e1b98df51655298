#include "launch/slurm/packing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "support/hash.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

// Rough rates, which decide only how many runs share a job: one that overruns is requeued.
constexpr double kGpuFlops = 100e12;
constexpr double kCoreFlops = 40e9;
constexpr double kShortestStepSeconds = 0.01;
constexpr double kPackedJobSeconds = 3600;

JobShape shape_of(const Plan& plan, const ListedRun& run, const Cluster& cluster) {
  const RunSpec& spec = plan.cell_of(run).spec;
  const std::int64_t ranks = spec.parallel.ranks_per_run;
  const bool gpus = cluster.gpus_per_node > 0 && spec.device != DeviceChoice::cpu;
  const std::int64_t per_node = gpus ? cluster.gpus_per_node : cluster.ranks_per_node;
  const std::int64_t nodes = per_node > 0 ? divide_up(ranks, per_node) : 1;
  const auto refuse = [&](const std::string& problem) {
    throw InputError({plan.cell_of(run).where.file},
                     fmt::format("size {} has parallel.ranks_per_run {}, {}",
                                 quote(run.name.levels[Axis::size]), ranks, problem));
  };
  if (ranks % nodes != 0) {
    refuse(fmt::format("which does not divide evenly among {} nodes of {}; try {}", nodes, per_node,
                       nodes * per_node));
  }
  if (gpus && cluster.max_gpus > 0 && ranks > cluster.max_gpus) {
    refuse(fmt::format("but the cluster file's max_gpus is {}; change one", cluster.max_gpus));
  }
  return {.ranks = gpus && ranks == 1 ? cluster.runs_per_gpu : ranks,
          .nodes = nodes,
          .gpus = gpus ? ranks : 0};
}

double estimated_seconds(const ListedRun& run, const JobShape& shape, const Cluster& cluster) {
  const double rate =
      shape.gpus > 0 ? kGpuFlops * static_cast<double>(shape.gpus)
                     : kCoreFlops * static_cast<double>(shape.ranks) *
                           static_cast<double>(std::max<std::int64_t>(1, cluster.cpus_per_rank));
  return static_cast<double>(run.steps) *
         std::max(kShortestStepSeconds, run.flops_per_step() / rate);
}

/// Each of `units` is one run, or the candidates of one seed, of which one will be trained. A job
/// takes at least `fewest` of them.
std::vector<JobRuns> pack_units(const Plan& plan, std::vector<JobRuns> units, const JobShape& shape,
                                const Cluster& cluster, std::int64_t fewest) {
  const auto seconds = [&](const JobRuns& unit) {
    return estimated_seconds(plan.runs[unit.front()], shape, cluster);
  };
  std::ranges::stable_sort(units, std::greater{}, seconds);
  const double room = std::min(kPackedJobSeconds, cluster.time_seconds.value_or(1e9) / 2);
  const std::int64_t side_by_side = shape.gpus == 1 ? shape.ranks : 1;
  std::vector<JobRuns> jobs;
  std::int64_t count = 0;
  double filled = 0;
  for (const JobRuns& unit : units) {
    const bool full = cluster.runs_per_job > 0
                          ? count >= cluster.runs_per_job
                          : count >= side_by_side && filled + seconds(unit) > room;
    if (jobs.empty() || (full && count >= fewest)) {
      jobs.emplace_back();
      count = 0;
      filled = 0;
    }
    jobs.back().insert(jobs.back().end(), unit.begin(), unit.end());
    ++count;
    filled += seconds(unit);
  }
  return jobs;
}

std::int64_t throttle_of(const JobShape& shape, const Cluster& cluster) {
  const std::int64_t by_gpus = shape.gpus > 0 ? cluster.max_gpus / shape.gpus : 0;
  return by_gpus > 0 && cluster.max_jobs > 0 ? std::min(by_gpus, cluster.max_jobs)
                                             : std::max(by_gpus, cluster.max_jobs);
}

}  // namespace

std::string submission_key(const Plan& plan, const ListedRun& run) {
  const SweepCell& cell = plan.cell_of(run);
  std::vector<double> rates = run.gate ? cell.rates : std::vector{run.lr};
  std::ranges::sort(rates);
  Config identity = cell.spec.identity.merged_with(Config::map(
      {{"seed", Config::integer(run.seed)},
       {"train", Config::map({{"lr", Config::text(fmt::format("{}", fmt::join(rates, " ")))}})},
       {"eval", cell.spec.resolved.at("eval")}}));
  Config dataset = plan.sweep.datasets[cell.dataset]->resolved();
  dataset.erase("name");
  identity.set("dataset", dataset);
  return sha256(identity.canonical()).substr(0, 16);
}

std::vector<JobArray> pack_runs(const Plan& plan, const std::vector<std::size_t>& indices,
                                const Cluster& cluster, std::int64_t max_array_size) {
  std::vector<JobRuns> units;
  std::map<std::string, std::size_t> unit_of_key;
  for (const std::size_t index : indices) {
    const auto [place, fresh] =
        unit_of_key.emplace(submission_key(plan, plan.runs[index]), units.size());
    (fresh ? units.emplace_back() : units[place->second]).push_back(index);
  }
  std::map<std::pair<bool, JobShape>, std::vector<JobRuns>, std::greater<>> groups;
  for (const JobRuns& unit : units) {
    const ListedRun& run = plan.runs[unit.front()];
    groups[{run.opens != nullptr, shape_of(plan, run, cluster)}].push_back(unit);
  }
  const auto job_count = [&](std::int64_t fewest) {
    std::int64_t count = 2;  // those that prepare and report
    for (const auto& [group, members] : groups) {
      count += std::ssize(pack_units(plan, members, group.second, cluster, fewest));
    }
    return count;
  };
  std::int64_t fewest = 1;
  while (cluster.max_queued > 0 && job_count(fewest) > cluster.max_queued) {
    if (fewest >= std::ssize(units)) {
      throw InputError(fmt::format("this sweep needs at least {} jobs, but max_queued is {}",
                                   job_count(fewest), cluster.max_queued));
    }
    fewest += 1 + (fewest / 8);
  }
  std::vector<JobArray> arrays;
  for (const auto& [group, members] : groups) {
    const auto& [needed, shape] = group;
    std::int64_t count = 0;
    for (const JobRuns& job : pack_units(plan, members, shape, cluster, fewest)) {
      if (count++ % std::max<std::int64_t>(1, max_array_size) == 0) {
        arrays.push_back({.shape = shape,
                          .needed = needed,
                          .plain = max_array_size == 0,
                          .throttle = throttle_of(shape, cluster)});
      }
      arrays.back().jobs.push_back(job);
      for (const std::size_t index : job) {
        arrays.back().waits |= plan.runs[index].gate != nullptr;
      }
    }
  }
  return arrays;
}

}  // namespace posweep
