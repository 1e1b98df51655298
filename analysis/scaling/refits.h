#pragma once

#include <vector>

#include "analysis/scaling/fits.h"

namespace posweep::analysis {

/// A parametric bootstrap for a law of size. Each refit moves the losses by their seed noise, and
/// by any scatter about the law that this noise leaves unexplained. `losses` match the fit's
/// points.
std::vector<ScalingLaw> refit_on_noise(const ScalingFit& fit, const std::vector<Estimate>& losses);

/// A bootstrap for a joint law. Each refit draws its points with replacement.
std::vector<ScalingLaw> refit_on_resamples(const ScalingFit& fit);

}  // namespace posweep::analysis
