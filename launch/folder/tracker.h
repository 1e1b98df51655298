#pragma once

#include <map>
#include <optional>
#include <vector>

#include "launch/folder/decisions.h"
#include "launch/folder/lease.h"
#include "launch/folder/stored_tables.h"
#include "launch/folder/sweep_folder.h"

namespace posweep {

/// A run as it is now, which its state.json alone does not say: `running` only under a live lease,
/// `done` only with the loss that the sweep asks for, and `failed` after too many crashes.
struct RunView {
  RunState state;
  LeaseView lease;
  bool blocked = false;      // failed, and no job is to try it until the user steps in
  bool outdated = false;     // done, but its other measurements are not those asked for
  bool to_evaluate = false;  // outdated, and it has the weights to measure again
  bool from_tables = false;  // its folder is missing, so this is what the tables last said

  bool finished() const { return state.status == RunStatus::done || is_lost(state.status); }
  bool settled() const { return finished() && !to_evaluate; }
};

/// A row of results.csv.
struct CurrentRun {
  ListedRun run;
  std::string folder;  // below the sweep's; empty without an id
  bool selected = true;
  bool waits = false;  // for other runs
  RunView view;
};

struct TrackerOptions {
  DecisionLog log;
  Resolver resolve;  // without it, no decision is made
  /// Whether a finished run whose folder is missing stays finished. To a job it is pending.
  bool trusts_tables = false;
  Claimant asker = this_process();
};

/// Reads the states of a plan's runs from their folders. Settled ones are read only once.
class RunTracker {
 public:
  RunTracker(SweepFolder folder, const FolderPlan& plan, TrackerOptions options);
  RunTracker(const RunTracker&) = delete;
  RunTracker& operator=(const RunTracker&) = delete;
  ~RunTracker() = default;

  const FolderPlan& plan() const { return plan_; }
  Decisions& decisions() { return decisions_; }
  StoredTables& tables() { return tables_; }

  RunView view(const ListedRun& run);
  RunView view(Task task) { return view(decisions_.run(task)); }
  /// The folder that it has under any name, or else a new one; below the sweep's.
  std::string path_of(const ListedRun& run);
  RunFolder folder_of(const ListedRun& run) { return RunFolder(folder_.path() / path_of(run)); }

  CurrentRun row_of(const ListedRun& run);
  /// Every run that is certain to be trained, by the results so far, in the sweep file's order.
  std::vector<CurrentRun> current();

 private:
  RunView read(const ListedRun& run);
  std::optional<Metric> result(const ListedRun& run, const Measure& measure);

  SweepFolder folder_;
  const FolderPlan& plan_;
  Claimant asker_;
  bool trusts_tables_;
  StoredTables tables_;
  std::map<std::string, RunView> settled_;                     // by id
  std::optional<std::map<std::string, std::string>> folders_;  // by id
  Decisions decisions_;
};

/// What `plan` and `status` say of a run in JSON: its names, id, folder and state. What is not
/// known yet is null.
Config describe_run(const CurrentRun& row);

/// What the reader of these rows' results must know of how they were reused.
std::vector<std::string> reuse_warnings(const std::vector<CurrentRun>& rows, Decisions& decisions);

/// "12 done, 1 failed, 3 pending"
std::string count_statuses(const std::vector<CurrentRun>& runs);

}  // namespace posweep
