#include "launch/slurm/packing.h"

#include <fmt/format.h>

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

JobShape shape_of(const SweepCell& cell, const Cluster& cluster) {
  const RunSpec& spec = cell.spec;
  const std::int64_t ranks = spec.parallel.ranks_per_run;
  const bool gpus = cluster.gpus_per_node > 0 && spec.device != DeviceChoice::cpu;
  const std::int64_t per_node = gpus ? cluster.gpus_per_node : cluster.ranks_per_node;
  const std::int64_t nodes = per_node > 0 ? divide_up(ranks, per_node) : 1;
  const auto reject = [&](const std::string& problem) {
    throw InputError({cell.where.file},
                     fmt::format("size {} has parallel.ranks_per_run {}, {}",
                                 quote(cell.name.levels[Axis::size]), ranks, problem));
  };
  if (ranks % nodes != 0) {
    reject(fmt::format("which does not divide evenly among {} nodes of {}; try {}", nodes, per_node,
                       nodes * per_node));
  }
  if (gpus && cluster.max_gpus > 0 && ranks > cluster.max_gpus) {
    reject(fmt::format("but the cluster file's max_gpus is {}; change one", cluster.max_gpus));
  }
  return {.ranks = gpus && ranks == 1 ? cluster.runs_per_gpu : ranks,
          .nodes = nodes,
          .gpus = gpus ? ranks : 0};
}

double estimated_seconds(const RunSize& run, const JobShape& shape, const Cluster& cluster) {
  const double rate =
      shape.gpus > 0 ? kGpuFlops * static_cast<double>(shape.gpus)
                     : kCoreFlops * static_cast<double>(shape.ranks) *
                           static_cast<double>(std::max<std::int64_t>(1, cluster.cpus_per_rank));
  return static_cast<double>(run.steps) *
         std::max(kShortestStepSeconds, run.flops_per_step() / rate);
}

/// The budgets of one trunk mostly follow one another, so they share a job: the shortest one's.
Task leader_of(const FolderPlan& plan, Task task) {
  const auto shorter = find_seed(plan, plan.cells[task.cell].shorter, task.number);
  return shorter && !task.is_trial() ? leader_of(plan, *shorter) : task;
}

/// Each of `units` has one leader. A job takes at least `fewest` of them.
std::vector<JobTasks> pack_units(const Plan& plan, std::vector<JobTasks> units,
                                 const JobShape& shape, const Cluster& cluster,
                                 std::int64_t fewest) {
  const auto seconds = [&](const JobTasks& unit) {
    double longest = 0;
    for (const Task& task : unit) {
      const TrainOptions& train = plan.sweep.cells[task.cell].spec.train;
      const bool by_clock =
          train.budget_unit == BudgetUnit::minutes && task.kind != Task::Kind::timing;
      longest = std::max(
          longest, by_clock
                       ? 60 * train.budget
                       : estimated_seconds(plan.stored.cells[task.cell].runs.size, shape, cluster));
    }
    return longest;
  };
  std::ranges::stable_sort(units, std::greater{}, seconds);
  const double room = std::min(kPackedJobSeconds, cluster.time_seconds.value_or(1e9) / 2);
  const std::int64_t side_by_side = shape.gpus == 1 ? shape.ranks : 1;
  std::vector<JobTasks> jobs;
  std::int64_t count = 0;
  double filled = 0;
  for (const JobTasks& unit : units) {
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

std::string submission_key(const Plan& plan, Task task) {
  const SweepCell& cell = plan.sweep.cells[task.cell];
  const ListedRun run = undecided_run(plan.stored, task);
  Config identity =
      plan.spec_of(task.cell, run.overrides.value_or(cell.space.lowest()), {run.seed}).identity;
  identity.set("eval", cell.spec.resolved.at("eval"));
  if (!run.overrides) {
    identity.set("search", Config::text(cell.space.canonical()));
  }
  if (task.kind == Task::Kind::challenge || task.kind == Task::Kind::timing || !cell.copy.empty()) {
    identity.set("kind",
                 Config::text(fmt::format("{} {}", static_cast<int>(task.kind), cell.copy)));
  }
  if (const auto parent = find_seed(plan.stored, cell.parent, run.seed)) {
    identity.set("parent", Config::text(submission_key(plan, *parent)));
  }
  Config dataset = plan.sweep.datasets[cell.dataset]->resolved();
  dataset.erase("name");
  identity.set("dataset", dataset);
  return sha256(identity.canonical()).substr(0, 16);
}

std::vector<JobArray> pack_tasks(const Plan& plan, const std::vector<Task>& tasks,
                                 const Cluster& cluster, std::int64_t max_array_size) {
  const std::map<Task, int> stages = stages_of(plan.stored);
  std::map<std::pair<int, std::string>, JobTasks> units;  // duplicates have one key
  std::vector<std::pair<int, std::string>> in_order;
  for (const Task& task : tasks) {
    const std::pair key(stages.at(task), submission_key(plan, leader_of(plan.stored, task)));
    if (units[key].empty()) {
      in_order.push_back(key);
    }
    units[key].push_back(task);
  }
  struct Group {
    int stage = 0;
    bool tuning = false;
    JobShape shape;
  };
  // Trials go first, and then the largest jobs.
  const auto earlier = [](const Group& a, const Group& b) {
    return std::tie(a.stage, b.tuning, b.shape) < std::tie(b.stage, a.tuning, a.shape);
  };
  std::map<Group, std::vector<JobTasks>, decltype(earlier)> groups;
  for (const auto& key : in_order) {
    const Task first = units[key].front();
    groups[{key.first, first.is_trial(), shape_of(plan.sweep.cells[first.cell], cluster)}]
        .push_back(units[key]);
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
    const auto& [stage, tuning, shape] = group;
    std::int64_t count = 0;
    for (const JobTasks& job : pack_units(plan, members, shape, cluster, fewest)) {
      if (count++ % std::max<std::int64_t>(1, max_array_size) == 0) {
        arrays.push_back({.shape = shape,
                          .stage = stage,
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
