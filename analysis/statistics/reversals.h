#pragma once

#include <vector>

#include "analysis/statistics/estimate.h"

namespace posweep::analysis {

/// One quantity, estimated at both ends of a comparison.
struct Ends {
  Estimate from;
  Estimate to;

  bool changes_sign() const { return from.value * to.value < 0; }
  /// Two-sided, against a true value of 0 at either end. NaN where an end cannot be tested.
  double p_nonzero() const;
};

/// Whether any of them looks like noise at an end. If none does, p_nonzero() needs no adjustment.
bool any_may_tie(const std::vector<Ends>& gaps);

/// For each, the p-value of its change of sign, adjusted so that the chance of any false reversal
/// is kAlpha at most. It is 1 where the sign stays, and NaN where an end cannot be tested.
std::vector<double> reversal_p_values(const std::vector<Ends>& gaps);

}  // namespace posweep::analysis
