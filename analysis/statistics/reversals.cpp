// A pair that ties at one end changes sign in half of all sweeps. So the changes of sign that look
// like noise tell how many ties there are, and a reversal is corrected for those alone:
// Bonferroni's rule with an estimated number of true nulls. A pair that keeps its sign, or plainly
// reverses, costs the others nothing, which is what keeps three seeds useful.
//
// Among the pairs that change sign, with p the larger of a pair's two p-values:
//
//   adjusted p[i] = p[i] (c + 4 sum over j != i of min(1, p[j] / T)^4 w[j] / w[i]),   T = 1/8,
//
// where c is 1.16 if any of them has p > T, and else 1. The weight w is the square of a gap's mean
// square, at the end where that is smaller, so small gaps take little from a large one. Under a
// true gap of 0, the mean square is independent of the t statistic: weighting by it is free.
//
// The bound, for normal noise and independent pairs and ends. Fix the weights, and call a pair
// "noisy" if it does not truly reverse, but changes sign with p > T. Given such a change of sign, p
// is uniform or larger, so a pair's chance of a change with p <= x is at most x r / (1 - T), where
// r <= 1/2 is its chance to be noisy. Summed over the pairs, the chance of any false reversal is at
// most alpha (P1 + P2 / c) / (1 - T), where P0, P1 and P2 are the chances of no noisy pair, one,
// and more. With s the sum of their odds, P1 = s P0 and P2 >= s (s - 1) P0 / 2; for these T and c,
// that makes P1 + P2 / c <= 1 - T.
//
// Pairs that share an encoding are not independent. The factor 4 and the terms with p[j] < T are
// for them: one erratic encoding moves all its pairs together. They were set by simulation, and
// tests/analysis/calibration_test.cpp holds the hardest cases that were found. Each of those has
// several ties, which all look real with a chance of T or less. So where no pair at all has p > T,
// none of this caution is needed, and p stands as it is.

#include "analysis/statistics/reversals.h"

#include <algorithm>

namespace posweep::analysis {
namespace {

constexpr double kOutlierAbove = 0.125;
constexpr double kCostOfAnyOutlier = 1.16;
constexpr double kCostPerOutlier = 4;

double mean_square(const Estimate& gap) {
  return (gap.value * gap.value) + (gap.dof * gap.std_error * gap.std_error);
}

double weight(const Ends& gap) {
  return std::pow(std::min(mean_square(gap.from), mean_square(gap.to)), 2);
}

double burden(const Ends& gap, double p) {
  return std::pow(std::min(1.0, p / kOutlierAbove), 4) * weight(gap);
}

}  // namespace

double Ends::p_nonzero() const {
  const double first = from.p_nonzero();
  const double last = to.p_nonzero();
  return std::isnan(first + last) ? std::nan("") : std::max(first, last);
}

bool any_may_tie(const std::vector<Ends>& gaps) {
  return std::ranges::any_of(gaps, [](const Ends& gap) { return gap.p_nonzero() > kOutlierAbove; });
}

std::vector<double> reversal_p_values(const std::vector<Ends>& gaps) {
  std::vector<double> p_values;
  double all_burdens = 0;
  double base = 1;
  for (const Ends& gap : gaps) {
    const double p = p_values.emplace_back(gap.p_nonzero());
    if (gap.changes_sign() && !std::isnan(p)) {
      all_burdens += burden(gap, p);
      base = p > kOutlierAbove ? kCostOfAnyOutlier : base;
    }
  }
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    if (double& p = p_values[i]; !std::isnan(p)) {
      const double others = (all_burdens - burden(gaps[i], p)) / weight(gaps[i]);
      p = gaps[i].changes_sign() ? std::min(1.0, p * (base + (kCostPerOutlier * others))) : 1;
    }
  }
  return p_values;
}

}  // namespace posweep::analysis
