#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/statistics/estimate.h"
#include "analysis/tables/results.h"

namespace posweep::analysis {

/// Why a gap cannot be tested. A later reason outranks an earlier one.
enum class Obstacle : std::uint8_t {
  none,
  one_seed,
  no_shared_seed,
  saturated,
  copied_seeds,
  untrained,
  at_edge,
  unequal_tokens,
  no_run,
  protocols,
  diverged
};

/// Gives a clause such as "there is only one seed".
const char* obstacle_text(Obstacle obstacle);

/// One encoding's measure minus another's at one grid point, from finished runs.
struct Gap {
  Estimate estimate;
  double std_dev = kUnknown;  // the standard deviation of one seed's gap
  int seeds = 0;
  Obstacle obstacle = Obstacle::none;
  std::string_view protocol;
  /// An upper limit on the degrees of freedom in family-wise tests. With unequal numbers of
  /// unpaired seeds, Welch's are too high for the small p-values that such tests need.
  double safe_dof = HUGE_VAL;
};

Gap measure_gap(const Results& results, const GridPoint& grid_point, std::size_t a, std::size_t b);

/// The same gap, with any obstacle that lies in how the two were trained. Every verdict, every
/// clear win and every added seed rests on this.
Gap gap_to_test(const Results& results, const GridPoint& grid_point, std::size_t a, std::size_t b,
                const ReportOptions& options);

/// Gives "100M to 2B tokens" if the finished runs of a pair trained for different lengths, and not
/// by design. Otherwise it is empty.
std::string unequal_training(const Results& results, const Cell& a, const Cell& b,
                             const ReportOptions& options);

/// Whether some of the cell's seeds are so alike that they may be copies of one run.
bool has_copied_seeds(const Results& results, const Cell& cell);

/// The gap at `to` minus the gap at `from`. It is paired by seed if both have the same seeds.
Estimate measure_change(const Results& results, const GridPoint& from, const GridPoint& to,
                        std::size_t a, std::size_t b);

}  // namespace posweep::analysis
