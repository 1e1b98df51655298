#include "launch/schedule/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "datasets/formats/json.h"
#include "launch/folder/json_fields.h"
#include "launch/schedule/attempt.h"
#include "launch/schedule/queue.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace {

constexpr double kLongestLease = 120;
/// The ranks of a killed launcher live on for about a second, and renew their leases meanwhile.
constexpr double kOrphanSeconds = 2;

/// First those that others wait for; then the longest first, so that groups end together.
void sort_for_training(std::vector<Task>& tasks, const FolderPlan& plan) {
  const std::map<Task, int> stages = stages_of(plan);
  std::ranges::stable_sort(tasks, {}, [&](Task task) {
    int shorter_budgets = 0;
    for (auto cell = plan.cells[task.cell].shorter; cell; cell = plan.cells[*cell].shorter) {
      ++shorter_budgets;
    }
    return std::tuple(task.kind >= Task::Kind::seed, stages.contains(task) ? stages.at(task) : 0,
                      shorter_budgets, -plan.cells[task.cell].runs.size.flops());
  });
}

bool must_end(const JobContext& context) {
  return context.stop.requested() || !context.watch.reason_to_leave().empty();
}

/// The lowest digit goes first. A run that is trained needs only its evaluation, and is missing
/// from the tables until then. One that failed before may break its GPU again, so it goes last.
char priority_of(const RunState& state) {
  if (state.status == RunStatus::failed) {
    return '3';
  }
  return state.step > 0 && state.step == state.steps ? '1' : '2';
}

/// Collective: the selected tasks that rank 0 finds unsettled, by the size of their groups.
std::map<int, std::vector<Task>, std::greater<>> find_phases(const JobContext& context) {
  const Plan& plan = context.plan;
  std::string digits;
  if (context.world.rank() == 0) {
    RunTracker tracker = plan.tracker();
    for (const Task& task : plan.selected) {
      RunView view;
      const bool settled = claim_state(task, tracker, context.job, view) == ClaimState::settled;
      digits += settled ? '0' : priority_of(view.state);
    }
  }
  digits = context.world.broadcast(digits);
  std::map<Task, char> priorities;
  std::map<int, std::vector<Task>, std::greater<>> phases;
  for (std::size_t index = 0; const Task& task : plan.selected) {
    if (priorities[task] = digits.at(index++); priorities[task] != '0') {
      const std::int64_t asked = plan.sweep.cells[task.cell].spec.parallel.ranks_per_run;
      phases[static_cast<int>(std::min<std::int64_t>(asked, context.world.size()))].push_back(task);
    }
  }
  for (auto& [ranks, tasks] : phases) {
    sort_for_training(tasks, plan.stored);
    std::ranges::stable_sort(tasks, {}, [&](Task task) { return priorities[task]; });
  }
  return phases;
}

/// Collective. The ranks in `working` form the groups.
void run_phase(const JobContext& context, const std::vector<int>& working, int ranks_per_run,
               const std::vector<Task>& order) {
  const auto ranks = static_cast<int>(working.size());
  const auto index_in_working =
      static_cast<int>(std::ranges::find(working, context.world.rank()) - working.begin());
  const auto group =
      ranks_per_run == 1
          ? single_process()
          : context.world.split(index_in_working == ranks ? ranks
                                                          : index_in_working / ranks_per_run);
  // The ranks that are left over form a smaller group, which must not take a run from a full one.
  const int left_over = ranks % ranks_per_run;
  const bool all_needed = std::ssize(order) > ranks / ranks_per_run;
  const bool full = group->size() == ranks_per_run;
  if (index_in_working == ranks || (!full && !all_needed)) {
    return;
  }
  const int other_ranks = full ? left_over : ranks_per_run;
  RunQueue queue(context.plan, order,
                 {.claimant = this_process(context.job),
                  .ranks = group->size(),
                  .other_ranks = all_needed ? other_ranks : 0,
                  .lease_seconds = std::min(kLongestLease, job_timeout(context.plan))});
  const RunNamer namer(context.plan.stored);
  while (true) {
    std::optional<Claim> claim;
    if (group->rank() == 0) {
      context.stop.refresh();
      claim = queue.next([&] { return must_end(context); });
    }
    group->set_timeout(0);  // the leader may wait long for other runs; the watchdog still watches
    const std::string told = group->broadcast(claim ? to_json<Assignment>(*claim).canonical() : "");
    if (told.empty()) {
      return;
    }
    Assignment assignment;
    from_json(parse_json(told, "the leader's claim"), assignment);
    ListedRun& run = assignment.run;
    run.cell = &context.plan.stored.cells.at(run.task.cell);
    const SignalNote note(signal_note(RunFolder(context.plan.folder.path() / assignment.folder),
                                      assignment.lease_number, group->rank()));
    if (!attempt_run(context, assignment, namer.describe(run), *group, claim ? &*claim : nullptr)) {
      return;  // its working ranks join other groups in the next phase
    }
  }
}

/// Whether a run has become free. A lease that has not expired may still be a dead job's, so this
/// waits until it has seen each one renewed.
bool more_to_claim(const JobContext& context) {
  const Plan& plan = context.plan;
  RunTracker tracker = plan.tracker();
  std::map<Task, double> first_renewal;
  Tasks doubtful = plan.selected;
  for (int pass = 0; !must_end(context); ++pass) {
    bool free = false;
    tracker.decisions().refresh();
    std::erase_if(doubtful, [&](Task task) {
      RunView view;
      const ClaimState state = claim_state(task, tracker, context.job, view);
      free = free || state == ClaimState::free ||
             (state == ClaimState::waiting &&
              std::ranges::any_of(tracker.decisions().readiness(task).waits_for,
                                  [&](Task other) { return plan.selected.contains(other); }));
      return state != ClaimState::held ||
             view.lease.renewed >
                 first_renewal.emplace(task, view.lease.renewed).first->second + kOrphanSeconds;
    });
    if (free || doubtful.empty()) {
      return free;
    }
    if (pass == 0) {
      say(fmt::format("another job holds {} of the runs; waiting to see whether it is alive",
                      doubtful.size()));
    }
    sleep_seconds(0.2);
  }
  return false;
}

}  // namespace

double job_timeout(const Plan& plan) {
  double longest = 0;
  for (const SweepCell& cell : plan.sweep.cells) {
    longest = std::max(longest, cell.spec.parallel.timeout_seconds);
  }
  return longest;
}

std::vector<int> working_ranks(const JobContext& context, Communicator& group) {
  if (!context.retired) {
    if (const std::string fault = device_fault(context.plan.device(), context.resources);
        !fault.empty()) {
      warn(fmt::format("rank {} trains no more, since {}", context.world.rank(), fault));
      context.retired = true;
    }
  }
  std::vector<int> working;
  for (int rank = 0;
       const std::string& answer : group.all_gather(context.retired ? "retired" : "")) {
    if (answer.empty()) {
      working.push_back(rank);
    }
    ++rank;
  }
  return working;
}

bool train_selected_runs(const JobContext& context) {
  // Runs become free as those of other phases finish, and again and again if other jobs keep dying.
  constexpr int kMaxRounds = 50;
  for (int round = 0; round < kMaxRounds; ++round) {
    for (const auto& [ranks_per_run, order] : find_phases(context)) {
      const std::vector<int> working = working_ranks(context, context.world);
      if (working.empty()) {
        return false;
      }
      run_phase(context, working, std::min(ranks_per_run, static_cast<int>(working.size())), order);
    }
    const auto stops = context.world.all_gather(context.stop.requested() ? "stop" : "");
    const bool again = context.world.rank() == 0 && std::ranges::count(stops, "stop") == 0 &&
                       more_to_claim(context);
    if (context.world.broadcast(again ? "again" : "").empty()) {
      break;
    }
  }
  return true;
}

}  // namespace posweep
