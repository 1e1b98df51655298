#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "analysis/axis.h"
#include "launch/folder/cell_rule.h"

namespace posweep {

/// Tells a point of the grid from the others.
struct CellName {
  ByAxis<std::string> levels;
  std::string encoding;
};

/// "'rope' at size '1m' (wikitext-103, length 256, 1000 steps)"
std::string describe_cell(const CellName& name);

/// Every run that may come has a row in advance. Decisions says which do, and with what settings.
enum class RunRole : std::uint8_t {
  plain,
  tuning,     // one of its cell's trials
  candidate,  // only in released lists: a seed at one of the rates, which exists if that rate wins
  decided,    // a seed whose need, rate, options or parent follow from other runs
};

/// A row of runs.csv: all that tables, status and the scheduler know of a run beyond its folder.
struct ListedRun {
  std::string id;  // empty while its data is not prepared, or its settings are not decided
  CellName name;
  std::int64_t seed = 0;
  double lr = 0;  // 0 while it is not decided
  RunRole role = RunRole::plain;
  std::size_t cell = 0;
  std::int64_t params = 0;
  std::int64_t non_embedding_params = 0;
  std::int64_t steps = 0;
  std::int64_t batch_tokens = 0;
  std::int64_t train_tokens = 0;  // in the dataset
  double flops_per_token = 0;
  std::string evaluation_key;  // empty while its data is not prepared
  std::string folder;          // below the sweep's; empty without an id
  std::string loss_key;        // empty without an evaluation_key, and in a released list
  std::string program;         // program_of() its settings
  std::size_t variant = 0;
  std::string parent_id;
  std::string parent_folder;
  std::shared_ptr<const CellRule> rule;  // stored with its cell's first run

  /// Its id, or what stands in for it until it is decided.
  std::string key() const;
  /// Among its cell's trials, or its seeds.
  std::size_t place_in_cell(std::size_t index) const;
  /// With this rate and variant, and the id that follows. It has no folder yet.
  ListedRun with(analysis::Setting setting) const;
  double flops_per_step() const { return flops_per_token * static_cast<double>(batch_tokens); }
  double flops() const { return flops_per_step() * static_cast<double>(steps); }
};

/// In the sweep file's order, so that a cell's runs are neighbours.
using RunList = std::vector<ListedRun>;

/// Gives each run its cell's rule, and each rule its runs.
RunList with_rules(RunList runs, std::vector<CellRule> rules);
const CellRule& rule_of(const RunList& runs, std::size_t cell);
/// The run of that cell with this seed, if it has one.
std::optional<std::size_t> find_seed(const RunList& runs, std::optional<std::size_t> cell,
                                     std::int64_t seed);

std::string run_list_text(const RunList& runs);
RunList parse_run_list(const std::string& text, const std::string& source_name);

/// One decided run, for the other ranks of its group.
std::string run_text(const ListedRun& run);
ListedRun parse_run(const std::string& text, const RunList& runs);

/// Tells the runs of one list apart, by only those names that vary in it.
class RunNamer {
 public:
  explicit RunNamer(const RunList& runs);

  std::vector<std::string> header() const;
  std::vector<std::string> cells(const ListedRun& run) const;
  /// "size 1m, encoding rope, seed 2"
  std::string describe(const ListedRun& run) const;

 private:
  std::vector<std::size_t> shown_;
};

/// The columns that name a run in every table, and their values.
const std::vector<std::string>& name_columns();
std::vector<std::string> name_cells(const ListedRun& run);

}  // namespace posweep
