#pragma once

#include <vector>

namespace posweep::analysis {

/// These give NaN where there are too few values.
double mean(const std::vector<double>& values);
double median(std::vector<double> values);
/// The sample standard deviation, whose variance is divided by n - 1.
double standard_deviation(const std::vector<double>& values);
/// Interpolates linearly between the sorted values.
double quantile(std::vector<double> values, double share);

}  // namespace posweep::analysis
