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
  if (std::isnan(distance) || std::isnan(estimate.error)) {
    return std::nan("");
  }
  if (estimate.error == 0) {
    return distance > 0 ? 0 : 1;
  }
  const double tail = cdf(complement(StudentsT(estimate.degrees), distance / estimate.error));
  return std::min(1.0, tail / estimate.share);
}

}  // namespace

Interval Estimate::interval() const {
  if (std::isnan(error)) {
    return {};
  }
  const double reach = t_above(share * kAlpha / 2, degrees) * error;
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
  const double error = std::hypot(first.error, second.error);
  const double share = error == 0 ? 0.5 : std::pow(first.error / error, 2);
  return {first.value - second.value, error,
          1 / ((share * share / first.degrees) + ((1 - share) * (1 - share) / second.degrees)),
          std::min(first.share, second.share)};
}

double t_above(double tail, double degrees) {
  return quantile(complement(StudentsT(degrees), tail));
}

double spread_factor(double share, double degrees) {
  const boost::math::chi_squared_distribution<double, Policy> chi_squared(degrees);
  return std::sqrt(degrees / quantile(complement(chi_squared, share)));
}

}  // namespace posweep::analysis
