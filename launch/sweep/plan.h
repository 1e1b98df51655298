#pragma once

#include <memory>
#include <string>
#include <vector>

#include "launch/folder/run_list.h"
#include "launch/folder/sweep_folder.h"
#include "launch/sweep/sweep.h"
#include "trainer/run/run.h"
#include "trainer/run/run_cost.h"

namespace posweep {

struct PlannedData {
  DatasetFacts facts;
  std::shared_ptr<const Dataset> dataset;  // null while it is not prepared
};

/// A sweep as a list of runs.
struct Plan {
  /// Names the runs and wants them all. What depends on the data is left to inspect().
  Plan(Sweep read, const EncodingTable& table);

  /// Fills in costs, and the ids of runs whose data is prepared. Refuses missing data, and
  /// what a dataset is known not to give a wanted run.
  void inspect();
  /// After inspect(): prepares the data of the wanted runs, and so gives them their ids.
  void prepare(int threads);
  /// Instead of those two, where another rank has done them and `runs` is its list.
  void open_data(int threads);
  /// Refuses a device that this rank lacks, and wanted runs to which it would give other ids.
  void check_rank(const Resources& resources) const;

  /// Narrows `wanted`, but keeps the tuning runs that a wanted run depends on.
  void narrow(const std::vector<bool>& keep);

  const SweepCell& cell_of(const ListedRun& run) const { return sweep.cells[run.cell]; }
  DeviceChoice device() const { return sweep.cells.front().spec.device; }
  RunSpec spec_of(const ListedRun& run) const;
  Config config_of(const ListedRun& run, const RunSpec& spec) const;

  Sweep sweep;
  const EncodingTable& encodings;
  RunList runs;
  std::vector<bool> wanted;       // by run: whether this command is to train it
  std::vector<PlannedData> data;  // by dataset
  std::vector<RunCost> costs;     // by cell
  std::vector<std::string> warnings;

 private:
  void identify_runs();
  void check_cells() const;
  /// One run for each cell that has a wanted one.
  std::vector<const ListedRun*> wanted_cells() const;
};

/// Which runs --only `pattern` names. An unknown axis, or a glob that matches nothing, is refused.
std::vector<bool> match_runs(const RunList& runs, const std::string& pattern);

/// A run on disk that the plan no longer has.
struct SupersededRun {
  std::string id;
  std::string folder;
  std::string reason;
};

std::vector<SupersededRun> find_superseded(const Plan& plan, const SweepFolder& folder);

/// One line for each reason: "12 runs are superseded, as train.lr changed from ...".
std::vector<std::string> summarise(const std::vector<SupersededRun>& runs);

}  // namespace posweep
