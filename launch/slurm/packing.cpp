#include "launch/slurm/packing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "launch/folder/decisions.h"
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

/// Runs that mostly follow one another share a job: the budgets of one trunk, and a cell's later
/// trials. This gives the first of them.
std::size_t leader_of(const RunList& runs, std::size_t index) {
  const ListedRun& run = runs[index];
  if (run.role == RunRole::tuning) {
    return run.lr > 0 ? index : run.rule->trials.back();
  }
  const auto shorter = find_seed(runs, run.rule->shorter_cell, run.seed);
  return shorter ? leader_of(runs, *shorter) : index;
}

/// Each of `units` has one leader. A job takes at least `fewest` of them.
std::vector<JobRuns> pack_units(const Plan& plan, std::vector<JobRuns> units, const JobShape& shape,
                                const Cluster& cluster, std::int64_t fewest) {
  const auto seconds = [&](const JobRuns& unit) {
    double longest = 0;
    for (const std::size_t index : unit) {
      longest = std::max(longest, estimated_seconds(plan.runs[index], shape, cluster));
    }
    return longest;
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

std::string submission_key(const Plan& plan, std::size_t index) {
  const ListedRun& run = plan.runs[index];
  const SweepCell& cell = plan.cell_of(run);
  std::vector<double> rates = run.lr > 0 ? std::vector{run.lr} : cell.rule.search.rates;
  std::ranges::sort(rates);
  Config identity = cell.spec.identity.merged_with(Config::map(
      {{"seed", Config::integer(run.seed)},
       {"train", Config::map({{"lr", Config::text(fmt::format("{}", fmt::join(rates, " ")))}})},
       {"eval", cell.spec.resolved.at("eval")}}));
  if (run.role == RunRole::tuning && (run.lr == 0 || run.variant > 0)) {
    identity.set("trial", Config::text(std::to_string(run.place_in_cell(index))));
  }
  if (run.lr == 0 && (cell.rule.search.automatic || cell.variants.size() > 1)) {
    identity.set("search", Config::text(cell.rule.search_space + cell.variants.back().options));
  }
  if (const auto parent = find_seed(plan.runs, cell.rule.parent_cell, run.seed)) {
    identity.set("parent", Config::text(submission_key(plan, *parent)));
  }
  Config dataset = plan.sweep.datasets[cell.dataset]->resolved();
  dataset.erase("name");
  identity.set("dataset", dataset);
  return sha256(identity.canonical()).substr(0, 16);
}

std::vector<JobArray> pack_runs(const Plan& plan, const std::vector<std::size_t>& indices,
                                const Cluster& cluster, std::int64_t max_array_size) {
  const std::vector<int> waves = waves_of(plan.runs);
  std::map<std::pair<int, std::string>, JobRuns> units;  // twins have one key
  std::vector<std::pair<int, std::string>> in_order;
  for (const std::size_t index : indices) {
    const std::pair key(waves[index], submission_key(plan, leader_of(plan.runs, index)));
    if (units[key].empty()) {
      in_order.push_back(key);
    }
    units[key].push_back(index);
  }
  struct Group {
    int wave = 0;
    bool tuning = false;
    JobShape shape;
  };
  // Trials go first, and then the largest jobs.
  const auto earlier = [](const Group& a, const Group& b) {
    return std::tie(a.wave, b.tuning, b.shape) < std::tie(b.wave, a.tuning, a.shape);
  };
  std::map<Group, std::vector<JobRuns>, decltype(earlier)> groups;
  for (const auto& key : in_order) {
    const ListedRun& run = plan.runs[units[key].front()];
    groups[{key.first, run.role == RunRole::tuning, shape_of(plan, run, cluster)}].push_back(
        units[key]);
  }
  const auto job_count = [&](std::int64_t fewest) {
    std::int64_t count = 2;  // those that prepare and report
    for (const auto& [group, members] : groups) {
      count += std::ssize(pack_units(plan, members, group.shape, cluster, fewest));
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
    const auto& [wave, tuning, shape] = group;
    std::int64_t count = 0;
    for (const JobRuns& job : pack_units(plan, members, shape, cluster, fewest)) {
      if (count++ % std::max<std::int64_t>(1, max_array_size) == 0) {
        arrays.push_back({.shape = shape,
                          .wave = wave,
                          .tuning = tuning,
                          .plain = max_array_size == 0,
                          .throttle = throttle_of(shape, cluster)});
      }
      arrays.back().jobs.push_back(job);
    }
  }
  return arrays;
}

}  // namespace posweep
