#include "launch/schedule/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "dist/failure_sync.h"
#include "dist/world.h"
#include "launch/exit_codes.h"
#include "launch/schedule/cpus.h"
#include "launch/schedule/scheduler.h"
#include "launch/schedule/sweep_progress.h"
#include "launch/schedule/watchdog.h"
#include "support/files.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

void on_first_rank(Communicator& world, const std::function<void()>& action) {
  collectively(world, world.rank() == 0 ? action : [] {});
}

std::string new_job_name() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

/// Killed jobs leave their folders; a live job writes to its own every half minute.
void remove_dead_job_folders(const fs::path& jobs) {
  std::error_code ignored;
  for (const fs::directory_entry& job : fs::directory_iterator(jobs, ignored)) {
    const auto written = fs::last_write_time(job.path() / "rank-0", ignored);
    if (!ignored && fs::file_time_type::clock::now() - written > std::chrono::days(1)) {
      fs::remove_all(job.path(), ignored);
    }
  }
}

void announce(const Plan& plan, const Communicator& world, const Resources& resources) {
  RunTracker tracker = plan.tracker();
  const std::vector<CurrentRun> rows = selected_rows(plan, tracker);
  const auto count = [](auto number, const char* noun) {
    return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
  };
  say(fmt::format("{}: {} ({}) on {} of {}, on {}; results go to {}", plan.sweep.name,
                  count(rows.size(), "run"), count_statuses(rows), count(world.size(), "rank"),
                  count(resources.threads, "thread"), takes_gpu(plan.device()) ? "GPU" : "CPU",
                  plan.folder.path().string()));
  if (plan.device() == DeviceChoice::automatic && !built_with_cuda() && has_nvidia_device()) {
    warn("this host's GPU stays idle: " + why_no_gpu());
  }
}

/// The exit code that the selected runs' states call for, with the reason on stderr.
int conclude(const Plan& plan, bool stopped) {
  RunTracker tracker = plan.tracker();
  const std::vector<CurrentRun> rows = selected_rows(plan, tracker);
  const RunNamer namer(plan.stored);
  constexpr int kMaxNamed = 10;
  int held = 0;
  int unfinished = 0;
  for (const CurrentRun& row : rows) {
    held += !row.view.settled() && row.view.lease.held ? 1 : 0;
    if (!row.view.settled() && !row.view.lease.held && ++unfinished <= kMaxNamed &&
        row.view.state.status == RunStatus::failed) {
      say(fmt::format("error: {}: {}", namer.describe(row.run), row.view.state.cause));
    }
  }
  const std::string counts = fmt::format("{}: {}", plan.sweep.name, count_statuses(rows));
  if (unfinished == 0 && (held == 0 || !stopped)) {
    say(counts + (held > 0 ? "; another job is training those that are running" : ""));
    return kExitDone;
  }
  say(counts + (stopped ? "; stopped on request. Run the same command again to go on"
                        : "; `posweep status` gives each run's cause"));
  return stopped ? kExitStopped : kExitFailed;
}

/// Hosts may have other versions of what a Python encoding imports. Reading rank 0's settings
/// compares their fingerprints.
void compare_code_with_first_rank(const Plan& plan, Communicator& world) {
  for (const std::size_t cell : plan.selected_cells()) {
    if (const Config& ours = plan.sweep.cells[cell].spec.resolved; !python_sources(ours).empty()) {
      const std::string first = world.broadcast(ours.canonical());
      collectively(world, [&] { read_run_spec(parse_yaml(first, "rank 0's settings")); });
    }
  }
}

/// Reads and checks everything on all ranks, then lets rank 0 begin.
Plan get_ready(const Job& job, Communicator& world, const Resources& resources) {
  std::optional<TaskGraph> graph;
  std::optional<Plan> plan;
  // The ranks must agree on a new folder's defaults.
  const bool bf16 =
      std::ranges::count(world.all_gather(has_gpu_with_bf16(resources.local_rank) ? "" : "no"),
                         "no") == 0;
  collectively(world, [&] { graph.emplace(job.read(bf16)); });
  on_first_rank(world, [&] {
    graph->folder.check_usable();
    plan.emplace(job.fit(prepare(std::move(*graph), usable_cpus())));
  });
  const std::string planned = world.broadcast(plan ? plan_text(plan->stored) : "");
  collectively(world, [&] {
    if (!plan) {
      plan.emplace(replace_cells(
          prepare(std::move(*graph), resources.threads), parse_plan(planned, "rank 0's plan"),
          "the ranks see different sweep files or data; keep both on a shared file system"));
    }
    for (const std::size_t cell : plan->selected_cells()) {
      check_device(plan->sweep.cells[cell].spec.device_request(), resources);
    }
  });
  compare_code_with_first_rank(*plan, world);
  on_first_rank(world, [&] {
    job.begin(*plan);
    announce(*plan, world, resources);
  });
  return std::move(*plan);
}

int train_and_conclude(const Job& job, const Plan& plan, Communicator& world,
                       const Resources& resources) {
  const std::string name = world.broadcast(new_job_name());
  const fs::path shared = world.size() > 1 ? plan.folder.path() / "jobs" / name : fs::path();
  std::optional<Watchdog> watchdog;
  if (world.size() > 1) {
    fs::create_directories(shared);
    watchdog.emplace(shared, world, job_timeout(plan));
  }
  // However many ranks there are, the file system is asked about equally often.
  StopRequests stop(shared.empty() ? shared : shared / "stop", 0.02 * world.size());
  std::optional<SweepProgress> progress;
  if (world.rank() == 0) {
    progress.emplace(plan);
  }
  FolderWatch watch(plan);
  const bool has_devices = train_selected_runs({plan, world, resources, name, stop, watch});
  progress.reset();
  const bool stopped =
      std::ranges::count(world.all_gather(stop.requested() ? "stop" : ""), "stop") > 0;
  int code = kExitDone;
  const auto end = [&] {
    if (const std::string reason = watch.reason_to_leave(); !reason.empty()) {
      throw InputError(reason);
    }
    code = conclude(plan, stopped);
    if (!has_devices) {
      say("error: none of this job's GPUs works; the same command goes on from here on others");
    }
    job.end(plan, code == kExitStopped || !has_devices);
    flush_output();
  };
  const int fault = on_all_ranks(world, [&] { on_first_rank(world, end); });
  watchdog.reset();
  code = std::stoi(world.broadcast(std::to_string(fault != kExitDone ? fault : code)));
  if (world.rank() == 0) {
    std::error_code ignored;
    fs::remove_all(shared, ignored);
    remove_dead_job_folders(plan.folder.path() / "jobs");
  }
  return code;
}

}  // namespace

int run_job(const Job& job) {
  catch_stop_signals();
  const std::unique_ptr<Communicator> world = open_world(job.expected_ranks);
  if (reject_world(*world, job.expected_ranks)) {
    return kExitBadInput;
  }
  std::optional<Plan> plan;
  try {
    const Resources resources = share_hosts(*world, job.threads);
    const int code = on_all_ranks(*world, [&] { plan.emplace(get_ready(job, *world, resources)); });
    return code != kExitDone ? code : train_and_conclude(job, *plan, *world, resources);
  } catch (const std::exception& error) {
    say(fmt::format("error: {}", error.what()));
    world->abort(exit_code_of(error));
  }
  return kExitFailed;
}

bool has_gpu_with_bf16(int local_rank) {
  return why_no_gpu().empty() && card_of(local_rank).has_bf16();
}

}  // namespace posweep
