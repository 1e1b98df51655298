#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "launch/sweep/plan.h"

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
ClaimState claim_state(Task task, RunTracker& tracker, const std::string& job, RunView& view);

/// What each rank of a group must know to train a run.
struct Assignment {
  ListedRun run;
  std::string folder;  // these two are below the sweep's
  std::string parent_folder;
  std::int64_t lease_number = 0;

  static void fields(auto& self, const auto& visit) {
    visit("run", self.run);
    visit("folder", self.folder);
    visit("parent_folder", self.parent_folder);
    visit("lease_number", self.lease_number);
  }
};

struct Claim : Assignment {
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

/// One group's pass over the tasks of a phase. Groups, of one job or of several, meet only in the
/// sweep's folder.
class RunQueue {
 public:
  RunQueue(const Plan& plan, const std::vector<Task>& order, Worker worker);

  /// Empty once nothing is left that this group could claim, or `stop` holds. Waits only for
  /// needed runs that others are training.
  std::optional<Claim> next(const std::function<bool()>& stop);

 private:
  /// Whether anyone is training this run, or this queue may claim it.
  bool advances(Task task);
  /// Whether a shorter budget is about to train steps that this run can take.
  bool awaits_trunk(Task task);
  std::optional<Claim> claim(Task task, const RunView& view);
  std::optional<Claim> try_each(bool& worth_waiting);

  Worker worker_;
  RunTracker tracker_;
  Tasks own_;             // those that it may yet claim
  std::list<Task> open_;  // the same in their order
};

}  // namespace posweep
