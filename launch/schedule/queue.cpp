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

ClaimState claim_state(std::size_t index, RunTracker& tracker, const std::string& job,
                       RunView& view) {
  const Decision& decision = tracker.decisions().of(index);
  if (decision.kind == Decision::Kind::skip) {
    return ClaimState::settled;
  }
  if (decision.kind == Decision::Kind::wait) {
    // One is enough to show that it may not be stuck yet, and there can be thousands.
    const bool stuck = std::ranges::all_of(decision.waits_for, [&](std::size_t other) {
      return own_claim_state(tracker.view(other), job) == ClaimState::blocked;
    });
    return stuck ? ClaimState::blocked : ClaimState::waiting;
  }
  view = tracker.view(index);
  return own_claim_state(view, job);
}

RunQueue::RunQueue(const SweepFolder& folder, const RunList& runs,
                   const std::vector<std::size_t>& order, Worker worker)
    : folder_(folder),
      runs_(runs),
      worker_(std::move(worker)),
      tracker_(folder, runs, worker_.claimant),
      own_(order.begin(), order.end()),
      open_(order.begin(), order.end()) {}

bool RunQueue::advances(std::size_t index) {
  RunView view;
  const ClaimState state = claim_state(index, tracker_, worker_.claimant.job, view);
  return state == ClaimState::held || (state == ClaimState::free && own_.contains(index));
}

bool RunQueue::awaits_trunk(std::size_t index) {
  const ListedRun& run = runs_[index];
  for (auto cell = run.rule->shorter_cell; cell && run.role != RunRole::tuning;
       cell = rule_of(runs_, *cell).shorter_cell) {
    if (const auto shorter = find_seed(runs_, cell, run.seed);
        shorter && runs_[*shorter].steps < run.steps && advances(*shorter)) {
      return true;
    }
  }
  return false;
}

std::optional<Claim> RunQueue::try_each(bool& worth_waiting) {
  tracker_.decisions().refresh();
  const auto may_end_the_wait = [&](std::size_t other) {
    return advances(other) || tracker_.view(other).settled();  // since the decision was made
  };
  for (auto place = open_.begin(); place != open_.end();) {
    const std::size_t index = *place;
    RunView view;
    const ClaimState state = claim_state(index, tracker_, worker_.claimant.job, view);
    const bool left_to_others = view.state.step > 0 && view.state.step < view.state.steps &&
                                worker_.other_ranks > 0 && view.lease.ranks == worker_.other_ranks;
    if (state == ClaimState::free && view.state.step == 0 && awaits_trunk(index)) {
      worth_waiting = true;
    } else if (state == ClaimState::free && !left_to_others) {
      const ListedRun& run = tracker_.decisions().run(index);
      if (auto lease = Lease::claim(folder_.folder_of(run), view.lease, worker_.claimant,
                                    worker_.ranks, worker_.lease_seconds)) {
        return Claim{index, run, std::move(lease),
                     view.lease.handed_back && view.lease.holder.job == worker_.claimant.job};
      }
    }
    worth_waiting = worth_waiting || (state == ClaimState::waiting &&
                                      std::ranges::any_of(tracker_.decisions().of(index).waits_for,
                                                          may_end_the_wait));
    const bool closed = state == ClaimState::settled || state == ClaimState::blocked;
    place = closed ? open_.erase(place) : std::next(place);
  }
  return std::nullopt;
}

std::optional<Claim> RunQueue::next(const std::function<bool()>& stop) {
  const Stopwatch waited;
  while (!stop()) {
    bool worth_waiting = false;
    auto claim = try_each(worth_waiting);
    if (claim || !worth_waiting) {
      return claim;
    }
    sleep_seconds(std::clamp(waited.seconds() / 10, 0.005, 2.0));
  }
  return std::nullopt;
}

}  // namespace posweep
