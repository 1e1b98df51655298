#pragma once

#include <vector>

#include "analysis/figures/figure.h"

namespace posweep::analysis {

/// `axis` with its range and ticks filled in to suit `values`.
FigureAxis fitted_axis(FigureAxis axis, const std::vector<double>& values);

}  // namespace posweep::analysis
