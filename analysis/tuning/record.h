#pragma once

#include <map>
#include <optional>
#include <string>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// What a table shows of how one cell was tuned.
struct TuningRecord {
  GridPoint grid_point;  // of the tuning runs
  double lr = kUnknown;
  std::string options;
  /// Validation losses as on the first tuning seed: by rate at the chosen options, and by options
  /// at their best rates.
  std::map<double, double> by_rate;
  std::map<std::string, double> by_options;
  std::size_t runs = 0;
  std::size_t seeds = 0;

  /// "the lowest" or "the highest" of several rates; else empty.
  std::string edge() const;
  /// The same for the rate and each option: "0.03, the highest; base=100, the lowest".
  std::string edges() const;
};

/// Nothing until a tuning run has ended.
std::optional<TuningRecord> tuning_of(const Results& results, const GridPoint& grid_point,
                                      std::size_t encoding);

}  // namespace posweep::analysis
