#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/tables/results.h"
#include "launch/folder/sweep_folder.h"
#include "launch/sweep/sweep.h"
#include "trainer/run/run_cost.h"

// Each step from a sweep to what is trained makes a new value:
//   Sweep -> list_runs, narrow -> RunGraph -> inspect or prepare, place or place_like -> Plan

namespace posweep {

/// A sweep's runs by name, and which need which. Nothing in it depends on the data.
struct RunGraph {
  Sweep sweep;
  SweepFolder folder;
  RunList runs;
  std::vector<bool> wanted;  // by run: whether this command is to train it

  const SweepCell& cell_of(const ListedRun& run) const { return sweep.cells[run.cell]; }
  DeviceChoice device() const { return sweep.cells.front().spec.device; }
  RunSpec spec_of(const ListedRun& run) const;
  /// One run for each cell that has a wanted one.
  std::vector<const ListedRun*> wanted_cells() const;
};

struct PlannedData {
  DatasetFacts facts;
  std::shared_ptr<const Dataset> dataset;  // null while it is not prepared
};

/// The same with each run's cost, and its id where its data is prepared.
struct Plan : RunGraph {
  std::vector<PlannedData> data;  // by dataset
  std::vector<RunCost> costs;     // by cell
  std::vector<std::string> warnings;

  Config config_of(const ListedRun& run, const RunSpec& spec) const;
};

/// A folder's rates stay those that its tuning seed chose, unless the sweep names another. Refuses
/// that seed among the seeds.
Sweep keep_tuning_seed(Sweep sweep, const SweepFolder& folder);

/// Wants every run.
RunGraph list_runs(Sweep sweep, SweepFolder folder);
/// Wants only `keep`, and the runs that those need.
RunGraph narrow(RunGraph graph, std::vector<bool> keep);

/// Writes nothing. Refuses missing data, and what a dataset is known not to give a wanted run.
Plan inspect(RunGraph graph);
/// The same, and prepares the wanted runs' data, so that they all have ids.
Plan prepare(RunGraph graph, int threads);

/// Gives each run that has an id its folder.
Plan place(Plan plan);
/// Gives the runs their folders in `listed`. A wanted one that differs is an InputError of `cause`.
Plan place_like(Plan plan, const RunList& listed, const std::string& cause);

/// The cells as the report will see them.
std::vector<analysis::PlannedCell> planned_cells(const Plan& plan);
/// The caveats that the report will have, whatever the results.
std::vector<std::string> plan_caveats(const Plan& plan);

/// What is allowed, but probably not what the user meant.
std::vector<std::string> plan_warnings(const Plan& plan);

/// Refuses a `report.metric` or `report.subset` that the data is known not to give.
void check_measure(const Plan& plan);

/// Which runs --only `pattern` names. An unknown axis, or a glob that matches nothing, is refused.
std::vector<bool> match_runs(const RunList& runs, const std::string& pattern);

/// A run on disk that the plan no longer has.
struct SupersededRun {
  std::string id;
  std::string folder;
  std::string reason;
};

std::vector<SupersededRun> find_superseded(const Plan& plan);

/// One line for each reason: "12 runs are superseded, as train.lr changed from ...".
std::vector<std::string> summarise(const std::vector<SupersededRun>& runs);

}  // namespace posweep
