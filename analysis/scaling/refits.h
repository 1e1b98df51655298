#pragma once

#include <vector>

#include "analysis/scaling/fits.h"

namespace posweep::analysis {

/// Laws of size, fitted to losses that are moved by their seeds' noise and by the scatter about the
/// law that this noise leaves unexplained. `losses` match the fit's points.
std::vector<ScalingLaw> refit_on_noise(const ScalingFit& fit, const std::vector<Estimate>& losses);

/// Joint laws, fitted to points that are drawn with replacement.
std::vector<ScalingLaw> refit_on_resamples(const ScalingFit& fit);

/// Of laws of size; `refits` match `fits`.
std::vector<Crossover> find_crossovers(const std::vector<ScalingFit>& fits,
                                       const std::vector<std::vector<ScalingLaw>>& refits);

}  // namespace posweep::analysis
