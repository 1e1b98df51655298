#pragma once

#include <cmath>
#include <vector>

namespace posweep::analysis {

/// The level of every test; intervals cover the rest.
inline constexpr double kAlpha = 0.05;

struct Interval {
  double low = std::nan("");
  double high = std::nan("");
};

/// A value whose error follows Student's t. What cannot be known is NaN, and so is whatever is
/// computed from it.
struct Estimate {
  double value = std::nan("");
  double error = std::nan("");  // the standard error
  double degrees = std::nan("");
  /// Of kAlpha, where this is one of several looks at growing data. The interval and p-values allow
  /// for it.
  double share = 1;

  Interval interval() const;
  /// Two-sided, against a true value of 0.
  double p_nonzero() const;
  /// Two one-sided tests, against a true value of `margin` or more on either side.
  double p_within(double margin) const;
};

Estimate estimate_mean(const std::vector<double>& values);
/// Of independent estimates, with Welch's degrees of freedom.
Estimate difference(const Estimate& first, const Estimate& second);

/// The value that Student's t exceeds with probability `tail`.
double t_above(double tail, double degrees);
/// A quantile of the true standard deviation, as a multiple of one that was estimated.
double spread_factor(double share, double degrees);

}  // namespace posweep::analysis
