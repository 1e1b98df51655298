#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "analysis/report_options.h"
#include "datasets/source.h"
#include "encodings/table.h"
#include "launch/folder/cell_plan.h"
#include "launch/sweep/pretrained.h"
#include "launch/sweep/source.h"
#include "support/config.h"
#include "trainer/run/run_spec.h"

namespace posweep {

/// Every tuning run and further seed that may come counts.
inline constexpr std::int64_t kMaxRuns = 50'000;

inline constexpr double kMaxSeed = 1e15;

/// Of the settings of all runs together, as text: each run has its own copy.
inline constexpr double kMaxSettingsBytes = 100e6;

/// A cell as the sweep file gives it, without the members that follow from the data.
struct SweepCell : CellPlan {
  std::size_t dataset = 0;  // in Sweep::datasets
  Location where;           // of the encoding's entry
  /// As given, with the first seed, the first value of each list and no key that is `auto`.
  /// Defaults may follow a tuned value, so a run's overrides go on these and not on
  /// `spec.resolved`.
  Config settings;
  Config rate;  // train.lr as written, or `auto` by default
  bool has_default_rate = false;
  bool has_default_seeds = false;
  std::int64_t parent_length = 0;                // see with_encoding_defaults()
  std::shared_ptr<const Pretrained> pretrained;  // that its size comes from
  RunSpec spec;                                  // of those settings
};

struct Sweep {
  SweepSource source;
  std::string name;
  std::vector<std::shared_ptr<const DatasetSource>> datasets;
  std::int64_t longest_length = 0;
  /// By dataset, length, size, recipe, budget and encoding, as written.
  std::vector<SweepCell> cells;
  std::int64_t tuning_seed = 0;
  bool tuning_seed_given = false;
  SweepNames names;
  ReportOptions report;
};

/// Checks every run's settings. Looks at no data, and writes only pretrained models to the cache.
Sweep read_sweep(const SweepSource& source);

/// What must be known to find a sweep's folder and its defaults, before the rest can be read.
struct SweepHeading {
  std::string name;
  bool cpu_only = false;
};
SweepHeading read_heading(const SweepSource& source);

/// The keys of a sweep file beside the sections of run_option_help().
std::vector<OptionInfo> top_level_keys();

}  // namespace posweep
