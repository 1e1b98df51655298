#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "launch/cli/commands/sweep_arguments.h"
#include "launch/folder/stored_plan.h"
#include "launch/schedule/adoption.h"
#include "launch/schedule/queue.h"
#include "launch/slurm/client.h"
#include "launch/slurm/queued.h"
#include "launch/slurm/scripts.h"
#include "launch/slurm/submission.h"
#include "launch/sweep/gpu_estimate.h"
#include "support/files.h"
#include "support/process.h"
#include "support/progress.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

std::string without_cluster(const std::string& id) { return id.substr(0, id.find(';')); }

/// The selected tasks that are neither finished, running nor queued. Says how many runs are which.
std::vector<Task> tasks_to_send(const Plan& plan, const Queued& queued, bool retry) {
  RunTracker tracker = plan.preview();
  std::vector<Task> tasks;
  std::map<std::string, std::set<std::string>> by_state;  // two names of one run count once
  for (const Task& task : plan.selected) {
    RunView view;
    const ClaimState state = claim_state(task, tracker, "submit", view);
    if (state == ClaimState::settled && !view.settled()) {
      continue;
    }
    const std::string key = submission_key(plan, task);
    const std::string run =
        is_later_trial(plan.stored, task) ? fmt::format("{} {}", key, task.number) : key;
    if (view.settled()) {
      by_state["finished"].insert(run);
    } else if ((state == ClaimState::held && !queued.cancelled.contains(key)) ||
               queued.keys.contains(key)) {
      by_state["queued or running"].insert(run);
    } else if (state == ClaimState::blocked && !retry) {
      by_state["failed (see --retry-failed)"].insert(run);
    } else {
      const bool certain = tracker.decisions().readiness(task).certain;
      by_state[certain ? "to send" : "to send in case results call for them"].insert(run);
      tasks.push_back(task);
    }
  }
  std::vector<std::string> counts;
  counts.reserve(by_state.size());
  for (const auto& [state, runs] : by_state) {
    counts.push_back(fmt::format("{} {}", runs.size(), state));
  }
  fmt::print("{}: runs: {}\n", plan.sweep.name, join(counts, ", "));
  return tasks;
}

/// Writes scripts and hands them to sbatch, or only prints how it would.
class Sender {
 public:
  Sender(const Submission& submission, bool dry) : submission_(submission), dry_(dry) {}

  fs::path write(const std::string& name, const std::string& script) const {
    fs::path file = submission_.path() / (name + ".sbatch");
    write_file(file, script);
    return file;
  }

  /// The job starts once `after_success` has succeeded, and those of `after_end` have ended.
  std::string send(const fs::path& script, const std::string& after_success,
                   const std::vector<std::string>& after_end) const {
    std::vector<std::string> conditions;
    if (!after_success.empty()) {
      conditions.push_back("afterok:" + after_success);
    }
    if (!after_end.empty()) {
      conditions.push_back("afterany:" + join(after_end, ":"));
    }
    const std::string dependency =
        conditions.empty() ? "" : "--dependency=" + join(conditions, ",");
    if (dry_) {
      fmt::print("sbatch {}{}\n", dependency.empty() ? "" : shell_word(dependency) + " ",
                 shell_word(script));
      return "ID_OF_" + script.stem().string();
    }
    std::string id = send_to_slurm(script, dependency);
    fmt::print("job {}: {}\n", id, script.string());
    return id;
  }

  void record(const SentArray& array) const {
    if (!dry_) {
      submission_.record_sent(array);
    }
  }

 private:
  const Submission& submission_;
  bool dry_;
};

void send_all(const Sender& sender, const ScriptContext& context,
              const std::vector<JobArray>& arrays, const Queued& queued) {
  // All are written before any is sent, so that a refused one can be read beside the rest.
  const fs::path prepare_file = sender.write("prepare", prepare_script(context));
  const fs::path report_file = sender.write("report", report_script(context));
  std::vector<fs::path> files;
  std::vector<std::int64_t> first_jobs = {0};
  for (const JobArray& array : arrays) {
    files.push_back(
        sender.write(fmt::format("{}-{}", array.tuning ? "tune" : "train", files.size() + 1),
                     array_script(context, array, first_jobs.back())));
    first_jobs.push_back(first_jobs.back() + std::ssize(array.jobs));
  }

  const std::string prepare = without_cluster(sender.send(prepare_file, "", {}));
  std::vector<std::string> all = queued.arrays;
  std::vector<std::string> earlier_stages;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].stage > (i == 0 ? 0 : arrays[i - 1].stage)) {
      earlier_stages = all;
    }
    // Slurm limits each array on its own, so under a limit they take turns.
    // A plain job waits for the one that is so many places before it.
    const std::int64_t limit = arrays[i].throttle;
    std::vector<std::string> after = earlier_stages;
    if (limit > 0 && !arrays[i].plain) {
      after = all;
    } else if (limit > 0 && std::ssize(all) >= limit) {
      after.push_back(all.end()[-limit]);
    }
    const std::string id = sender.send(files[i], prepare, after);
    sender.record({id, first_jobs[i], std::ssize(arrays[i].jobs)});
    all.push_back(without_cluster(id));
  }
  sender.send(report_file, "", all);
}

void print_estimate(const Plan& plan, const Cluster& cluster) {
  const bool gpus = cluster.gpus_per_node > 0 && plan.device() != DeviceChoice::cpu;
  RunTracker tracker = plan.preview();
  std::vector<CostedRun> runs = cost_runs(plan, tracker);
  if (const GpuModel* gpu = find_gpu_model(cluster.gpu_type); gpus && gpu != nullptr) {
    assume_gpu(*gpu, plan, runs);
    fmt::print("{}", gpu_estimate(*gpu, plan, runs));
  }
  const CostRange hours = gpus ? gpu_hours_left(runs) : hours_left(runs, kCoreGflops * 1e9);
  fmt::print("about {} {}-hours are left, as `posweep plan` counts them",
             range_text(hours, human_count), gpus ? "GPU" : "core");
  if (gpus && cluster.max_gpus > 0) {
    fmt::print(
        ": {} on {} GPUs, without queueing",
        range_text(hours,
                   [&](double all) {
                     return human_duration(3600 * all / static_cast<double>(cluster.max_gpus));
                   }),
        cluster.max_gpus);
  }
  fmt::print("\n");
}

/// A login node without a GPU gets the CPU build, whose jobs would fail only after queueing.
void check_build(const Cluster& cluster, const TaskGraph& graph, bool dry) {
  const bool for_gpus = graph.device() == DeviceChoice::cuda ||
                        (graph.device() != DeviceChoice::cpu && cluster.gpus_per_node > 0);
  if (for_gpus && !built_with_cuda()) {
    const std::string problem = "these jobs are for GPUs, but " + why_no_gpu();
    if (!dry) {
      throw InputError(problem);
    }
    warn(problem);
  }
}

int submit(const Invocation& given) {
  const bool dry = given.has("--dry-run");
  const bool retry = given.has("--retry-failed");
  const Cluster cluster =
      read_cluster(given.has("--cluster") ? load_yaml(given.text("--cluster")) : Config());
  TaskGraph graph = read_graph(given, source_of(given), has_gpus_with_bf16(cluster));
  if (fs::absolute(graph.folder.path()).string().find_first_of("\r\n\\") != std::string::npos) {
    throw InputError(
        "Slurm cannot write logs to a path with a line break or a backslash; change --out");
  }
  check_build(cluster, graph, dry);
  graph.folder.check_usable();
  const Plan plan = fit_to_folder(inspect(std::move(graph)));
  // Without their data, cells have no keys yet: then the preparing job adopts the plan.
  const bool identified = std::ranges::count(plan.data, nullptr, &PlannedData::dataset) == 0;
  if (plan.retune && (dry || !identified)) {
    throw InputError(
        "--retune changes the folder at once, so it takes no --dry-run, and needs data that is "
        "prepared; `posweep plan --retune` shows what it would do");
  }
  if (!dry) {
    require_slurm();
    reject_queued_jobs_of_format_1(plan.folder);
  }
  const Queued queued = find_queued(plan.folder);
  const std::vector<JobArray> arrays =
      pack_tasks(plan, tasks_to_send(plan, queued, retry), cluster,
                 cluster.max_array_size > 0 ? cluster.max_array_size : slurm_array_limit());
  const bool several_ranks =
      std::ranges::any_of(arrays, [](const JobArray& array) { return array.shape.ranks > 1; });
  const bool with_mpirun = !arrays.empty() && needs_mpirun(cluster, several_ranks);

  if (!dry && (identified || open_plan_if_whole(plan.folder).plan.cells.empty())) {
    adopt_plan(plan, given.has("--retrain"));
  } else {
    std::ranges::for_each(plan.warnings, warn);
  }
  if (!dry && retry) {
    reset_crash_counts(plan);
  }
  if (arrays.empty()) {
    fmt::print("nothing to submit\n");
    return kExitDone;
  }
  print_estimate(plan, cluster);
  if (!plan.folder.exists()) {
    plan.folder.create(plan.stored.defaults);
  }
  if (!dry) {
    keep_sweep_source(plan.sweep.source, plan.folder.path());
  }
  const Submission submission = Submission::create(plan, arrays, dry);
  send_all(Sender(submission, dry),
           {.cluster = cluster,
            .sweep_name = plan.sweep.name,
            .submission = submission.path(),
            .program = this_program(),
            .working_folder = fs::current_path(),
            .cache = fs::absolute(cache_folder()),
            .mpirun = find_mpirun(),
            .needs_mpirun = with_mpirun},
           arrays, queued);
  if (!dry) {
    fmt::print("follow it with: posweep status {}\n", shell_word(plan.folder.path()));
  }
  return kExitDone;
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .summary = "Send what is neither finished nor queued of a sweep to Slurm",
          .arguments = sweep_arguments(
              /*with_file=*/true,
              {{"--cluster", "FILE", "The cluster file: partition, account, time, GPUs and so on"},
               {"--dry-run", "", "Write the scripts, and print the sbatch commands instead"},
               retry_argument(),
               retrain_argument()}),
          .run = submit};
}

}  // namespace posweep
