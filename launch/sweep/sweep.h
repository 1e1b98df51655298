#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "analysis/report_options.h"
#include "datasets/source.h"
#include "encodings/table.h"
#include "launch/folder/run_list.h"
#include "launch/sweep/source.h"
#include "support/config.h"
#include "trainer/run/run_spec.h"

namespace posweep {

/// Every tuning run and further seed that may come counts.
inline constexpr std::int64_t kMaxRuns = 50'000;

inline constexpr double kMaxSeed = 1e15;

/// Of the settings of all runs together, as text: each run has its own copy.
inline constexpr double kMaxSettingsBytes = 100e6;

/// An encoding with one value of each option that the sweep lists values of.
struct EncodingVariant {
  std::string options;  // "base=1000"
  Config encoding;      // resolved
};

/// A point of the grid: the runs that differ only in their seed and in what is tuned.
struct SweepCell {
  CellName name;
  std::size_t dataset = 0;          // in Sweep::datasets
  Location where;                   // of the encoding's entry
  std::vector<std::int64_t> seeds;  // all that it may come to have
  std::vector<EncodingVariant> variants;
  CellRule rule;                  // without what follows from the data
  RunSpec spec;                   // at the first seed, rate and variant
  bool mask_from_recipe = false;  // nobody asked for model.document_mask by name
};

struct Sweep {
  SweepSource source;
  std::string name;
  std::vector<std::shared_ptr<const DatasetSource>> datasets;
  std::int64_t longest_length = 0;
  std::vector<SweepCell>
      cells;  // by dataset, length, size, recipe, budget and encoding, as written
  std::int64_t tuning_seed = 0;
  bool tuning_seed_given = false;
  SweepNames names;
  ReportOptions report;
};

/// Checks every run's settings. Looks at no data and writes nothing.
Sweep read_sweep(const SweepSource& source);

/// The keys of a sweep file beside the sections of run_option_help().
std::vector<OptionInfo> top_level_keys();

}  // namespace posweep
