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
#include "support/config.h"
#include "trainer/run/run_spec.h"

namespace posweep {

/// With a list of rates, every seed counts once for each rate.
inline constexpr std::int64_t kMaxRuns = 50'000;

/// Of the settings of all runs together, as text: each run has its own copy.
inline constexpr double kMaxSettingsBytes = 100e6;

/// All that a sweep is read from, so that it can be stored and read again.
struct SweepSource {
  Config file;
  std::filesystem::path base;  // where the file's relative paths start
  std::string default_name;
  std::vector<std::string> assignments;  // of --set
};

/// A point of the grid: the runs that differ only in seed and learning rate.
struct SweepCell {
  CellName name;
  std::size_t dataset = 0;  // in Sweep::datasets
  Location where;           // of the encoding's entry
  std::vector<std::int64_t> seeds;
  std::vector<double> rates;  // more than one: to be tuned
  RunSpec spec;               // at the first seed and rate
};

struct Sweep {
  SweepSource source;
  std::string name;
  std::vector<std::shared_ptr<const DatasetSource>> datasets;
  std::int64_t longest_length = 0;
  std::vector<SweepCell> cells;  // by dataset, length, size, budget and encoding, as written
  std::int64_t tuning_seed = 0;
  bool tuning_seed_given = false;
  SweepNames names;
  ReportOptions report;
};

SweepSource load_sweep_source(const std::filesystem::path& file,
                              const std::vector<std::string>& assignments);

/// Checks every run's settings. Looks at no data and writes nothing.
Sweep read_sweep(const SweepSource& source, const EncodingTable& encodings);

/// The keys of a sweep file beside the sections of run_option_help().
std::vector<OptionInfo> top_level_keys();

}  // namespace posweep
