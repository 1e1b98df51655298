#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "launch/folder/tracker.h"

namespace posweep {

/// Why a job can or cannot claim a run now.
enum class ClaimState : std::uint8_t {
  free,
  held,
  waiting,  // for the runs that it needs
  settled,  // finished, or never to be trained
  blocked,  // unfinished, and this job can do nothing about it
};

/// `view` is set to what the answer rests on.
ClaimState claim_state(std::size_t index, RunTracker& tracker, const std::string& job,
                       RunView& view);

struct Claim {
  std::size_t index = 0;  // in the list of runs
  ListedRun run;          // as it was decided
  std::unique_ptr<Lease> lease;
  bool handed_back = false;  // by another group of this job
};

/// A group as its leader presents it to the queue.
struct Worker {
  Claimant claimant;
  int ranks = 1;
  /// The size of the phase's other groups, where it differs. Runs that such a group began are left
  /// to it, so that they resume bit for bit.
  int other_ranks = 0;
  double lease_seconds = 0;
};

/// One group's pass over the runs of a phase. Groups, of one job or of several, meet only in the
/// run folders.
class RunQueue {
 public:
  RunQueue(const SweepFolder& folder, const RunList& runs, const std::vector<std::size_t>& order,
           Worker worker);

  /// Empty once nothing is left that this group could claim, or `stop` holds. Waits only for
  /// needed runs that others are training.
  std::optional<Claim> next(const std::function<bool()>& stop);

 private:
  /// Whether anyone is training this run, or this queue may claim it.
  bool advances(std::size_t index);
  /// Whether a shorter budget is about to train steps that this run can take.
  bool awaits_trunk(std::size_t index);
  std::optional<Claim> try_each(bool& worth_waiting);

  SweepFolder folder_;
  const RunList& runs_;
  Worker worker_;
  RunTracker tracker_;
  std::set<std::size_t> own_;
  std::list<std::size_t> open_;  // those of own_ that may yet be claimed, in their order
};

}  // namespace posweep
