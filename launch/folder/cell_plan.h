#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/axis.h"
#include "launch/folder/search_space.h"
#include "support/config.h"

// plan.json: all that tables, `status` and the scheduler know of a sweep without its file or data.

namespace posweep {

/// The version of posweep.json, plan.json and decisions/.
inline constexpr std::int64_t kFolderFormat = 2;

/// Tells a point of the grid from the others.
struct CellName {
  ByAxis<std::string> levels;
  std::string encoding;  // the rival's name, which under `variants` is the variant's

  auto operator<=>(const CellName&) const = default;
  static void fields(auto& self, const auto& visit) {
    for (const Axis axis : kColumnAxes) {
      visit(axis_name(axis), self.levels[axis]);
    }
    visit("encoding", self.encoding);
  }
};

/// "'rope' at size '1m' (wikitext-103, length 256, 1000 steps)"
std::string describe_cell(const CellName& name);

struct RunSize {
  std::int64_t params = 0;
  std::int64_t non_embedding_params = 0;
  std::int64_t steps = 0;
  std::int64_t batch_tokens = 0;
  double flops_per_token = 0;

  double flops_per_step() const { return flops_per_token * static_cast<double>(batch_tokens); }
  double flops() const { return flops_per_step() * static_cast<double>(steps); }
  static void fields(auto& self, const auto& visit) {
    visit("params", self.params);
    visit("non_embedding_params", self.non_embedding_params);
    visit("steps", self.steps);
    visit("batch_tokens", self.batch_tokens);
    visit("flops_per_token", self.flops_per_token);
  }
};

struct SeedId {
  std::int64_t seed = 0;
  std::string parent_id;  // of the run that it continues
  std::string id;

  static void fields(auto& self, const auto& visit) {
    visit("seed", self.seed);
    visit("parent_id", self.parent_id);
    visit("id", self.id);
  }
};

/// What a cell's settings come to under some overrides. Working this out takes the sweep's file,
/// its data and perhaps the user's code, so it is stored for those who have none of them.
struct ResolvedRuns {
  Overrides overrides;
  RunSize size;
  std::vector<SeedId> ids;

  static void fields(auto& self, const auto& visit) {
    visit("overrides", self.overrides);
    visit("size", self.size);
    visit("ids", self.ids);
  }
};

/// Fills in the size and each id. It returns no ids while the cell's data is not prepared.
using Resolver = std::function<ResolvedRuns(std::size_t cell, ResolvedRuns runs)>;

/// A point of the grid: the runs that differ only in their seed and in what is tuned.
struct CellPlan {
  CellName name;
  std::string variants_encoding;    // the name of its encoding, if it is one of `variants`
  std::vector<std::int64_t> seeds;  // all that it may come to have
  /// The numbers of seeds after which an interim analysis may stop it; empty for a fixed number.
  std::vector<int> interims;
  bool seeds_only_confirm = false;  // further seeds go only to pairs that may reverse
  bool timed = false;               // a short run must first turn its minutes into steps
  std::optional<double> lr;         // unless it is tuned
  SearchSpace space;
  std::vector<std::int64_t> tuning_seeds;

  // Links to other cells, by their indices in the plan.
  std::optional<std::size_t> choice_from;  // takes that one's choice, instead of searching
  std::optional<std::size_t> starts_from;  // a smaller size, whose rate its search only adjusts
  std::optional<std::size_t> parent;       // its runs continue that one's, seed by seed
  std::optional<std::size_t> shorter;      // has the next smaller budget on the same trunk
  /// It has its parent's weights, and differs only in its evaluation, of which this is a hash.
  std::string copy;
  /// True where `choice_from` is only the default: a smaller size, or another budget of its
  /// trunk. The cell then stores the choice as its own, so that adding or removing either retrains
  /// nothing.
  bool keeps_choice = false;

  // The rest follows from the data. Keys are empty while that is not prepared.
  std::string key;    // names its folder in decisions/; see cell_key()
  ResolvedRuns runs;  // at its first values; with ids only if no tuning comes before them
  /// A new run's folder is named for this cell, which may be a duplicate or have an earlier name.
  CellName folder_name;
  bool folder_shows_lr = false;
  std::int64_t train_tokens = 0;      // in the dataset
  std::int64_t inherited_tokens = 0;  // the parent's
  std::int64_t decay_start = 0;
  std::string evaluation_key;
  std::string loss_key;
  std::optional<double> bigram_loss;
  bool at_first_end = false;  // of the headline comparison
  bool at_last_end = false;
  bool may_add_seeds = false;      // it is at such an end, or is continued by a cell that is
  bool may_be_challenged = false;  // it is tuned again if it is in a pair that may reverse

  /// Those that share an error rate; see share_of_alpha().
  std::vector<int> tested_interims() const {
    return {interims.begin() + (seeds_only_confirm ? 1 : 0), interims.end()};
  }
  bool awaits_choice() const { return !space.empty() || timed; }
  bool searches() const { return !space.empty() && !choice_from; }
  static void fields(auto& self, const auto& visit) {
    visit("name", self.name);
    visit("seeds", self.seeds);
    visit("interims", self.interims);
    visit("variants_encoding", self.variants_encoding);
    visit("seeds_only_confirm", self.seeds_only_confirm);
    visit("timed", self.timed);
    visit("copy", self.copy);
    visit("may_be_challenged", self.may_be_challenged);
    visit("lr", self.lr);
    visit("space", self.space);
    visit("tuning_seeds", self.tuning_seeds);
    visit("choice_from", self.choice_from);
    visit("starts_from", self.starts_from);
    visit("parent", self.parent);
    visit("shorter", self.shorter);
    visit("keeps_choice", self.keeps_choice);
    visit("key", self.key);
    visit("runs", self.runs);
    visit("folder_name", self.folder_name);
    visit("folder_shows_lr", self.folder_shows_lr);
    visit("train_tokens", self.train_tokens);
    visit("inherited_tokens", self.inherited_tokens);
    visit("decay_start", self.decay_start);
    visit("evaluation_key", self.evaluation_key);
    visit("loss_key", self.loss_key);
    visit("bigram_loss", self.bigram_loss);
    visit("at_first_end", self.at_first_end);
    visit("at_last_end", self.at_last_end);
    visit("may_add_seeds", self.may_add_seeds);
  }
};

struct FolderPlan {
  std::vector<CellPlan> cells;  // in the sweep file's order, so a parent precedes its children
  Config report;                // the options by which an interim analysis finds a pair undecided
  Config defaults;              // a copy of posweep.json's, in case that file is damaged

  /// The cell whose search this one's choice comes from; empty where nothing is tuned.
  std::optional<std::size_t> tuning_cell(std::size_t cell) const;
};

/// Hashes the cell's settings, its training data, its search space and its tuning seed, but not
/// `eval`, names or other seeds. The keys of the cells before it must be set.
std::string cell_key(const FolderPlan& plan, std::size_t cell, const Resolver& resolve);

std::string plan_text(const FolderPlan& plan);

class DamagedPlan : public InputError {
 public:
  DamagedPlan(const std::string& file, const std::string& cause);
};

FolderPlan parse_plan(const std::string& text, const std::string& file);

}  // namespace posweep
