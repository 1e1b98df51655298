#pragma once

#include <map>
#include <optional>
#include <vector>

#include "launch/folder/gate.h"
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
  std::size_t index = 0;   // in the list
  bool rate_known = true;  // else it stands for a seed whose cell is still being tuned
  bool selected = true;
  RunView view;
};

/// Reads the states of a list's runs from their folders. Settled ones are read only once.
class RunTracker {
 public:
  RunTracker(SweepFolder folder, const RunList& runs, Claimant asker = this_process())
      : folder_(std::move(folder)), runs_(runs), asker_(std::move(asker)) {}

  RunView view(std::size_t index);
  Decision decision(std::size_t index);

  /// Every run of the sweep, with each seed of a tuned cell once.
  std::vector<CurrentRun> current();

 private:
  RunView read(const ListedRun& run) const;
  std::optional<double> final_loss(std::size_t index);

  SweepFolder folder_;
  const RunList& runs_;
  Claimant asker_;
  std::map<std::size_t, RunView> settled_;
};

/// What `plan` and `status` say of a run in JSON: its names, id, folder and state. What is not
/// known yet is null.
Config describe_run(const ListedRun& run, const CurrentRun& row);

/// What the reader of these rows' results must know of how they were reused.
std::vector<std::string> reuse_warnings(const RunList& runs, const std::vector<CurrentRun>& rows);

/// "12 done, 1 failed, 3 pending"
std::string count_statuses(const std::vector<CurrentRun>& runs);

}  // namespace posweep
