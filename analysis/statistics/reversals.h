#pragma once

#include <vector>

#include "analysis/statistics/estimate.h"

namespace posweep::analysis {

/// One quantity, estimated at the first and at the last level of a comparison.
struct Ends {
  Estimate from;
  Estimate to;

  bool changes_sign() const { return from.value * to.value < 0; }
  /// The larger of the two levels' two-sided p-values against 0. It is NaN if either has no test.
  double p_nonzero() const;
};

/// Whether any gap could well be noise at one level. If none could, p_nonzero() needs no
/// adjustment.
bool any_may_tie(const std::vector<Ends>& gaps);

/// The p-value of each gap's change of sign, adjusted so that the chance of any false reversal is
/// at most kAlpha. It is 1 if the sign stays, and NaN if a level cannot be tested.
std::vector<double> reversal_p_values(const std::vector<Ends>& gaps);

}  // namespace posweep::analysis
