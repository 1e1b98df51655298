#pragma once

#include "analysis/verdicts/verdicts.h"

namespace posweep::analysis {

/// Sets End::pooled and End::typical_std_dev. `two_levels` is false if both ends are the same runs.
void pool_noise(std::vector<PairVerdict>& pairs, bool two_levels);

/// Whether the gap at `end` is too large even for noise that is skewed, or that has a second state
/// which these seeds have not shown.
bool outlasts_odd_noise(const End& end, const End& other);

}  // namespace posweep::analysis
