#pragma once

#include <cstdint>
#include <string_view>

#include "analysis/statistics/estimate.h"
#include "analysis/tables/results.h"

namespace posweep::analysis {

/// Why a gap cannot be tested, the gravest last.
enum class Obstacle : std::uint8_t {
  none,
  one_seed,
  no_shared_seed,
  saturated,
  no_run,
  protocols,
  diverged
};

/// The measure of one encoding minus that of another, at one place, from finished runs.
struct Gap {
  Estimate estimate;
  double spread = kUnknown;  // the standard deviation of one seed's gap
  int seeds = 0;
  Obstacle obstacle = Obstacle::none;
  std::string_view protocol;
  /// Where numbers of unpaired seeds differ, Welch's degrees of freedom are too many for the small
  /// p-values of a family-wise test, which takes no more than these.
  double safe_degrees = HUGE_VAL;
};

Gap measure_gap(const Results& results, const Place& place, std::size_t a, std::size_t b);

/// The gap at `to` minus the gap at `from`: seed by seed where both ends have the same seeds.
Estimate measure_change(const Results& results, const Place& from, const Place& to, std::size_t a,
                        std::size_t b);

}  // namespace posweep::analysis
