#pragma once

#include <vector>

#include "analysis/report_options.h"

namespace posweep::analysis {

/// Benjamini and Hochberg's or Holm's adjusted p-values. A NaN is no test, and stays NaN.
std::vector<double> adjusted(std::vector<double> p_values, Correction correction);

}  // namespace posweep::analysis
