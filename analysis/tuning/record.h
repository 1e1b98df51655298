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
  /// Validation losses as on the first tuning seed: the best at each rate, and at each combination
  /// of options.
  std::map<double, double> by_rate;
  std::map<std::string, double> by_options;
  std::size_t runs = 0;
  std::size_t seeds = 0;
  /// Chosen values beyond which a better one may lie: "0.03, the highest; base=100, the lowest".
  std::string edges;
};

/// Nothing until a tuning run has ended.
std::optional<TuningRecord> tuning_of(const Results& results, const GridPoint& grid_point,
                                      std::size_t encoding);

}  // namespace posweep::analysis
