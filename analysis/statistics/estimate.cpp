#include "analysis/statistics/estimate.h"

#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/students_t.hpp>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

// Boost would compute in long double, which takes several times as long for no useful digits.
using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
using StudentsT = boost::math::students_t_distribution<double, Policy>;

/// The chance that Student's t reaches `distance` or more. With a standard error of 0, the distance
/// is taken as certain.
double upper_tail(double distance, const Estimate& estimate) {
  if (std::isnan(distance) || std::isnan(estimate.std_error)) {
    return std::nan("");
  }
  if (estimate.std_error == 0) {
    return distance > 0 ? 0 : 1;
  }
  const double tail = cdf(complement(StudentsT(estimate.dof), distance / estimate.std_error));
  return std::min(1.0, tail / estimate.share);
}

}  // namespace

Interval Estimate::interval() const {
  if (std::isnan(std_error)) {
    return {};
  }
  const double reach = t_above(share * kAlpha / 2, dof) * std_error;
  return {value - reach, value + reach};
}

double Estimate::p_nonzero() const { return std::min(2 * upper_tail(std::abs(value), *this), 1.0); }

double Estimate::p_within(double margin) const {
  return upper_tail(margin - std::abs(value), *this);
}

Estimate estimate_mean(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  return {mean(values), standard_deviation(values) / std::sqrt(count), count - 1};
}

Estimate difference(const Estimate& first, const Estimate& second) {
  const double std_error = std::hypot(first.std_error, second.std_error);
  const double share = std_error == 0 ? 0.5 : std::pow(first.std_error / std_error, 2);
  return {first.value - second.value, std_error,
          1 / ((share * share / first.dof) + ((1 - share) * (1 - share) / second.dof)),
          std::min(first.share, second.share)};
}

double t_above(double tail, double dof) { return quantile(complement(StudentsT(dof), tail)); }

double std_dev_factor(double share, double dof) {
  const boost::math::chi_squared_distribution<double, Policy> chi_squared(dof);
  return std::sqrt(dof / quantile(complement(chi_squared, share)));
}

}  // namespace posweep::analysis
