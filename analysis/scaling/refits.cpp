#include "analysis/scaling/refits.h"

#include <algorithm>
#include <array>

#include "analysis/statistics/sample.h"
#include "support/random.h"

namespace posweep::analysis {
namespace {

constexpr int kNoiseRefits = 400;
constexpr int kResampleRefits = 200;
constexpr std::size_t kGridPoints = 48;

/// Draws from Student's t by Bailey's polar method.
double draw_t(RandomKey key, double dof) {
  return std::sqrt(dof * (std::pow(1 - key.uniform(0), -2 / dof) - 1)) *
         std::cos(2 * std::numbers::pi * key.uniform(1));
}

/// A law's losses at sizes that are evenly spaced in log size.
using Trace = std::array<double, kGridPoints>;

struct SizeGrid {
  double smallest = HUGE_VAL;
  double largest = 0;  // The largest size that was trained.

  double step() const { return std::log(largest * kCrossoverReach / smallest) / (kGridPoints - 1); }
  double params(double position) const { return smallest * std::exp(step() * position); }

  Trace trace(const ScalingLaw& law) const {
    Trace losses{};
    const double ratio = std::exp(-law.alpha * step());
    double term = law.loss(smallest) - law.e;
    for (double& loss : losses) {
      loss = law.e + term;
      term *= ratio;
    }
    return losses;
  }
};

/// The position on the grid of sizes where `winner` drops below `loser` for the last time, if it
/// ends lower.
std::optional<double> overtakes(const Trace& winner, const Trace& loser) {
  if (winner.back() >= loser.back()) {
    return std::nullopt;
  }
  for (std::size_t i = kGridPoints - 1; i-- > 0;) {
    if (const double behind = winner[i] - loser[i]; behind > 0) {
      return static_cast<double>(i) + (behind / (behind + loser[i + 1] - winner[i + 1]));
    }
  }
  return std::nullopt;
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

std::vector<Crossover> find_crossovers(const std::vector<ScalingFit>& fits,
                                       const std::vector<std::vector<ScalingLaw>>& refits) {
  SizeGrid grid;
  std::vector<std::size_t> fitted;
  for (std::size_t i = 0; i < fits.size(); ++i) {
    if (fits[i].no_fit.empty()) {
      fitted.push_back(i);
      grid = {std::min(grid.smallest, fits[i].points.front().params),
              std::max(grid.largest, fits[i].points.back().params)};
    }
  }
  std::vector<Trace> central(fits.size());
  std::vector<std::vector<Trace>> traces(fits.size());
  for (const std::size_t i : fitted) {
    central[i] = grid.trace(fits[i].law);
    std::ranges::transform(refits[i], std::back_inserter(traces[i]),
                           [&](const ScalingLaw& law) { return grid.trace(law); });
  }
  std::vector<Crossover> found;
  for (const std::size_t winner : fitted) {
    for (const std::size_t loser : fitted) {
      const auto position = overtakes(central[winner], central[loser]);
      if (!position) {
        continue;
      }
      std::vector<double> positions;
      for (std::size_t refit = 0; refit < traces[winner].size(); ++refit) {
        if (const auto moved = overtakes(traces[winner][refit], traces[loser][refit])) {
          positions.push_back(*moved);
        }
      }
      found.push_back({.better_below = fits[loser].encoding,
                       .better_above = fits[winner].encoding,
                       .params = grid.params(*position),
                       .extrapolated = grid.params(*position) > grid.largest,
                       .share = static_cast<double>(positions.size()) / kNoiseRefits,
                       .interval = {grid.params(quantile(positions, kAlpha / 2)),
                                    grid.params(quantile(positions, 1 - (kAlpha / 2)))}});
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Crossover::share);
  return found;
}

}  // namespace posweep::analysis
