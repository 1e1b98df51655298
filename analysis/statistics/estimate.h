#pragma once

#include <cmath>
#include <vector>

namespace posweep::analysis {

/// The significance level of every test. Intervals have a coverage of 1 - kAlpha.
inline constexpr double kAlpha = 0.05;

struct Interval {
  double low = std::nan("");
  double high = std::nan("");
};

/// A value whose error follows Student's t. What cannot be known is NaN, and so is whatever is
/// computed from it.
struct Estimate {
  double value = std::nan("");
  double std_error = std::nan("");  // the standard error
  double dof = std::nan("");
  /// The share of kAlpha that this test may use. It is below 1 if the test is one of several
  /// interim analyses. The interval and the p-values allow for it.
  double share = 1;

  Interval interval() const;
  /// The two-sided p-value against a true value of 0.
  double p_nonzero() const;
  /// The p-value of an equivalence test (two one-sided tests), against a true value of `margin` or
  /// more on either side.
  double p_within(double margin) const;
};

Estimate estimate_mean(const std::vector<double>& values);
/// `first` minus `second`, which must be independent. It has Welch's degrees of freedom.
Estimate difference(const Estimate& first, const Estimate& second);

/// The value that Student's t exceeds with probability `tail`.
double t_above(double tail, double dof);
/// A quantile of the true standard deviation, as a multiple of its estimate from a sample.
double std_dev_factor(double share, double dof);

}  // namespace posweep::analysis
