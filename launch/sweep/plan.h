#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/tables/results.h"
#include "launch/folder/tracker.h"
#include "launch/sweep/sweep.h"
#include "trainer/run/run_cost.h"

// Each step from a sweep to what is trained makes a new value:
//   Sweep -> list_tasks, select -> TaskGraph -> inspect or prepare -> Plan -> fit_to_folder or
//   replace_cells

namespace posweep {

/// A sweep's cells, and the tasks that a command is to do. Nothing in it depends on the data.
struct TaskGraph {
  Sweep sweep;
  SweepFolder folder;
  FolderPlan stored;  // what goes into plan.json; its cells are parallel to the sweep's
  Tasks selected;
  bool retune = false;

  DeviceChoice device() const { return sweep.cells.front().spec.device; }
  /// The cells that have a selected task.
  std::set<std::size_t> selected_cells() const;
  RunSpec spec_of(std::size_t cell, const Overrides& overrides, const SeedId& seed) const;
  RunSpec spec_of(const ListedRun& run) const;
};

struct PlannedData {
  DatasetFacts facts;
  std::shared_ptr<const Dataset> dataset;  // null while it is not prepared
};

/// The same with each cell's cost, and its keys and ids where its data is prepared.
struct Plan : TaskGraph {
  std::vector<PlannedData> data;  // by dataset
  std::vector<RunCost> costs;     // by cell
  std::vector<std::string> warnings;
  /// The folder's decisions as they will be once it has adopted this plan.
  DecisionLog preview_log;
  /// The runs that were in the folder's tables, and had been trained at all: their folders by id.
  std::map<std::string, std::string> started;

  const PlannedData& data_of(std::size_t cell) const { return data[sweep.cells[cell].dataset]; }
  Config config_of(const ListedRun& run, const RunSpec& spec) const;
  /// A Resolver.
  ResolvedRuns resolve(std::size_t cell, ResolvedRuns runs) const;

  /// For a job, once the folder has this plan: it stores each decision that is due.
  RunTracker tracker(Claimant asker = this_process()) const;
  /// Makes the same decisions, but writes nothing.
  RunTracker preview() const;
  /// Ends the searches and choices that --retune names.
  void begin_tuning_anew(DecisionLog& log) const;
  /// Keeps started seeds that a lower `seeds.min` would leave out.
  void keep_started_seeds(Decisions& decisions) const;
};

/// A folder's learning rates stay those that its tuning seed chose, unless the sweep names another.
/// Refuses that seed among the seeds.
Sweep keep_tuning_seed(Sweep sweep, const SweepFolder& folder);

/// Selects every task.
TaskGraph list_tasks(Sweep sweep, SweepFolder folder);
/// Selects only these, and their prerequisites.
TaskGraph select(TaskGraph graph, Tasks tasks);

/// Writes nothing. Refuses missing data, and what a dataset is known not to give a selected cell.
Plan inspect(TaskGraph graph);
/// The same, and prepares the selected cells' data, so that they all have keys.
Plan prepare(TaskGraph graph, int threads);

/// Keeps what the folder has settled: the budget that each trunk was tuned at, its seeds, and the
/// names of run folders. Writes nothing.
Plan fit_to_folder(Plan plan);
/// Takes the cells that another process planned for the same sweep. If a selected one has other
/// settings or data, that is an InputError of `cause`.
Plan replace_cells(Plan plan, FolderPlan planned, const std::string& cause);

/// Refuses to add runs of a Python encoding that no longer computes what its earlier runs did.
void reject_changed_code(const Plan& plan);

/// The cells as the report will see them.
std::vector<analysis::PlannedCell> planned_cells(const Plan& plan);
/// The caveats that the report will have, whatever the results.
std::vector<std::string> plan_caveats(const Plan& plan);

/// What is allowed, but probably not what the user meant.
std::vector<std::string> plan_warnings(const Plan& plan);

/// Refuses a `report.metric` or `report.subset` that the data is known not to give.
void check_measure(const Plan& plan);

/// The tasks that --only `pattern` names. An unknown axis, or a glob that matches nothing, is
/// refused.
Tasks match_tasks(const FolderPlan& plan, const std::string& pattern);

}  // namespace posweep
