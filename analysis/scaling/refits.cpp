#include "analysis/scaling/refits.h"

#include <algorithm>

#include "support/random.h"

namespace posweep::analysis {
namespace {

constexpr int kNoiseRefits = 400;
constexpr int kResampleRefits = 200;

/// Draws from Student's t by Bailey's polar method.
double draw_t(RandomKey key, double dof) {
  return std::sqrt(dof * (std::pow(1 - key.uniform(0), -2 / dof) - 1)) *
         std::cos(2 * std::numbers::pi * key.uniform(1));
}

}  // namespace

std::vector<ScalingLaw> refit_on_noise(const ScalingFit& fit, const std::vector<Estimate>& losses) {
  const auto count = static_cast<double>(fit.points.size());
  const double spare = count - 3;
  double unexplained = 0;
  for (std::size_t i = 0; i < losses.size(); ++i) {
    unexplained += std::pow(losses[i].value - fit.law.loss(fit.points[i].params), 2) / spare;
    unexplained -= losses[i].dof > 0 ? std::pow(losses[i].std_error, 2) / count : 0;
  }
  const double scatter = std::sqrt(std::max(unexplained, 0.0));
  const RandomKey encoding = RandomKey().with(static_cast<std::int64_t>(fit.encoding));
  std::vector<ScalingLaw> laws;
  std::vector<ScalingPoint> moved = fit.points;
  for (int refit = 0; refit < kNoiseRefits; ++refit) {
    for (std::size_t i = 0; i < losses.size(); ++i) {
      const RandomKey key = encoding.with(refit).with(static_cast<std::int64_t>(i));
      const Estimate& loss = losses[i];
      moved[i].loss = loss.value + (scatter * draw_t(key.with(0), spare)) +
                      (loss.dof > 0 ? loss.std_error * draw_t(key.with(1), loss.dof) : 0);
    }
    laws.push_back(fit_size_law(moved));
  }
  return laws;
}

std::vector<ScalingLaw> refit_on_resamples(const ScalingFit& fit) {
  std::vector<ScalingLaw> laws;
  std::vector<ScalingPoint> drawn = fit.points;
  for (int refit = 0; refit < kResampleRefits; ++refit) {
    const RandomKey key(refit);
    std::int64_t draw = 0;
    for (ScalingPoint& point : drawn) {
      point = fit.points[static_cast<std::size_t>(key.below(std::ssize(drawn), draw++))];
    }
    laws.push_back(fit_joint_law(drawn, fit.law));
  }
  return laws;
}

}  // namespace posweep::analysis
