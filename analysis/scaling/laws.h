#pragma once

#include <optional>
#include <vector>

namespace posweep::analysis {

struct ScalingPoint {
  double params = 0;
  double tokens = 0;
  double loss = 0;
};

/// loss = e + a / params^alpha + b / tokens^beta. A law of size alone has b = 0.
struct ScalingLaw {
  double e = 0;
  double a = 0;
  double alpha = 0;
  double b = 0;
  double beta = 0;

  double loss(double params, double tokens = 1) const;
};

/// Least squares with e >= 0, a >= 0 and alpha from 0.01 to 2. Takes three sizes or more.
ScalingLaw fit_size_law(const std::vector<ScalingPoint>& points);

/// The sum of Huber losses (delta 0.001) of the errors in log loss, as in Hoffmann et al. 2022.
double huber_sum(const ScalingLaw& law, const std::vector<ScalingPoint>& points);

/// Minimises huber_sum from `start`, or from a grid of exponents. Losses must be positive.
ScalingLaw fit_joint_law(const std::vector<ScalingPoint>& points,
                         const std::optional<ScalingLaw>& start = std::nullopt);

}  // namespace posweep::analysis
