#pragma once

#include <map>
#include <optional>
#include <vector>

#include "launch/folder/decisions.h"
#include "launch/folder/lease.h"
#include "launch/folder/sweep_folder.h"

namespace posweep {

/// A run as it is now, which its state.json alone does not say: `running` only under a live lease,
/// `done` only with the loss that the sweep asks for, and `failed` after too many deaths.
struct RunView {
  RunState state;
  LeaseView lease;
  bool blocked = false;      // failed, and no job is to try it until the user steps in
  bool outdated = false;     // done, but its other measurements are not those asked for
  bool to_evaluate = false;  // outdated, and it has the weights to measure again

  bool finished() const {
    return state.status == RunStatus::done || state.status == RunStatus::diverged;
  }
  bool settled() const { return finished() && !to_evaluate; }
};

/// A row of results.csv.
struct CurrentRun {
  std::size_t index = 0;  // in the list
  ListedRun run;          // as far as it is decided
  bool selected = true;
  bool waits = false;  // for other runs
  RunView view;
};

/// Reads the states of a list's runs from their folders. Settled ones are read only once.
class RunTracker {
 public:
  RunTracker(SweepFolder folder, const RunList& runs, Claimant asker = this_process());
  RunTracker(const RunTracker&) = delete;
  RunTracker& operator=(const RunTracker&) = delete;
  ~RunTracker() = default;

  RunView view(std::size_t index);
  /// Of a run that is not among the decided ones.
  RunView view_of(ListedRun run);
  Decisions& decisions() { return decisions_; }

  /// Every run that is certain to be trained, by the results so far.
  std::vector<CurrentRun> current();

 private:
  RunView read(const ListedRun& run) const;
  RunView read_or_block(const ListedRun& run) const;
  std::optional<Metric> result(std::size_t index, const Measure& measure);
  std::string folder_for(const ListedRun& run);

  SweepFolder folder_;
  const RunList& runs_;
  Claimant asker_;
  std::map<std::size_t, RunView> settled_;
  std::optional<std::map<std::string, std::string>> folders_;  // by id
  Decisions decisions_;
};

/// What `plan` and `status` say of a run in JSON: its names, id, folder and state. What is not
/// known yet is null.
Config describe_run(const CurrentRun& row);

/// What the reader of these rows' results must know of how they were reused.
std::vector<std::string> reuse_warnings(const std::vector<CurrentRun>& rows);

/// "12 done, 1 failed, 3 pending"
std::string count_statuses(const std::vector<CurrentRun>& runs);

}  // namespace posweep
