#include "launch/schedule/queue.h"

#include <algorithm>

#include "support/progress.h"

namespace posweep {
namespace {

ClaimState own_claim_state(const RunView& view, const std::string& job) {
  if (view.settled()) {
    return ClaimState::settled;
  }
  if (view.lease.held) {
    return ClaimState::held;
  }
  // A job tries a run once. The next job tries a failed run again: the disk may have room by then.
  const bool tried = view.lease.released && !view.lease.handed_back && view.lease.holder.job == job;
  return view.blocked || tried ? ClaimState::blocked : ClaimState::free;
}

}  // namespace

ClaimState claim_state(Task task, RunTracker& tracker, const std::string& job, RunView& view) {
  const Readiness readiness = tracker.decisions().readiness(task);
  if (readiness.kind == Readiness::Kind::never) {
    return ClaimState::settled;
  }
  if (readiness.kind == Readiness::Kind::waiting) {
    // One is enough to show that it may not be stuck yet, and there can be thousands.
    const bool stuck = std::ranges::all_of(readiness.waits_for, [&](Task other) {
      return own_claim_state(tracker.view(other), job) == ClaimState::blocked;
    });
    return stuck ? ClaimState::blocked : ClaimState::waiting;
  }
  view = tracker.view(task);
  return own_claim_state(view, job);
}

RunQueue::RunQueue(const Plan& plan, const std::vector<Task>& order, Worker worker)
    : worker_(std::move(worker)),
      tracker_(plan.tracker(worker_.claimant)),
      own_(order.begin(), order.end()),
      open_(order.begin(), order.end()) {}

bool RunQueue::advances(Task task) {
  RunView view;
  const ClaimState state = claim_state(task, tracker_, worker_.claimant.job, view);
  return state == ClaimState::held || (state == ClaimState::free && own_.contains(task));
}

bool RunQueue::awaits_trunk(Task task) {
  const std::vector<CellPlan>& cells = tracker_.plan().cells;
  for (auto cell = cells[task.cell].shorter; cell && !task.is_trial();
       cell = cells[*cell].shorter) {
    if (const auto shorter = find_seed(tracker_.plan(), cell, task.number);
        shorter && cells[*cell].runs.size.steps < cells[task.cell].runs.size.steps &&
        advances(*shorter)) {
      return true;
    }
  }
  return false;
}

std::optional<Claim> RunQueue::claim(Task task, const RunView& view) {
  const ListedRun run = tracker_.decisions().run(task);
  auto lease = claim_run(tracker_.folder_of(run), view.lease, worker_.claimant, worker_.ranks,
                         worker_.lease_seconds);
  if (!lease) {
    return std::nullopt;
  }
  const auto parent = find_seed(tracker_.plan(), run.cell->parent, run.seed);
  const Assignment assignment{run, tracker_.path_of(run),
                              parent ? tracker_.path_of(tracker_.decisions().run(*parent)) : "",
                              lease->number()};
  return Claim{assignment, std::move(lease),
               view.lease.handed_back && view.lease.holder.job == worker_.claimant.job};
}

std::optional<Claim> RunQueue::try_each(bool& worth_waiting) {
  tracker_.decisions().refresh();
  const auto may_end_the_wait = [&](Task other) {
    return advances(other) || tracker_.view(other).settled();  // since refresh()
  };
  for (auto next = open_.begin(); next != open_.end();) {
    const Task task = *next;
    RunView view;
    const ClaimState state = claim_state(task, tracker_, worker_.claimant.job, view);
    const bool left_to_others = view.state.step > 0 && view.state.step < view.state.steps &&
                                worker_.other_ranks > 0 && view.lease.ranks == worker_.other_ranks;
    if (state == ClaimState::free && view.state.step == 0 && awaits_trunk(task)) {
      worth_waiting = true;
    } else if (state == ClaimState::free && !left_to_others) {
      if (auto claimed = claim(task, view)) {
        return claimed;
      }
    }
    worth_waiting =
        worth_waiting ||
        (state == ClaimState::waiting &&
         std::ranges::any_of(tracker_.decisions().readiness(task).waits_for, may_end_the_wait));
    const bool closed = state == ClaimState::settled || state == ClaimState::blocked;
    if (closed) {
      own_.erase(task);  // If a challenge gives it a new run, that is for the next pass.
    }
    next = closed ? open_.erase(next) : std::next(next);
  }
  return std::nullopt;
}

std::optional<Claim> RunQueue::next(const std::function<bool()>& stop) {
  const Stopwatch waited;
  while (!stop()) {
    bool worth_waiting = false;
    auto claimed = try_each(worth_waiting);
    if (claimed || !worth_waiting) {
      return claimed;
    }
    sleep_seconds(std::clamp(waited.seconds() / 10, 0.005, 2.0));
  }
  return std::nullopt;
}

}  // namespace posweep
