#include "analysis/forecast/random_walk.h"

#include <algorithm>
#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/normal.hpp>
#include <numbers>
#include <numeric>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

// benchmarks/forecast.py fits these three to public ladders.
constexpr double kWalk = 0.16;
constexpr double kDrift = 0.27;
constexpr double kMaxDof = 3;

/// Rivals that never moved against each other are taken to move by this share of their variance.
constexpr double kLeastMovement = 1e-3;
/// At ten times the size, noise alone gives one rival of a pair 90% at most this often.
constexpr double kNoiseTail = 0.0125;

double square(double value) { return value * value; }

/// The rivals' scores, with the fall that they share from size to size taken out.
class Paths {
 public:
  explicit Paths(const std::vector<Rung>& rungs) : rungs_(rungs), offsets_(1, 0.0) {
    for (std::size_t i = 1; i < rungs.size(); ++i) {
      std::vector<double> moves;
      moves.reserve(rivals());
      for (std::size_t rival = 0; rival < rivals(); ++rival) {
        moves.push_back(rungs[i].scores[rival].value - rungs[i - 1].scores[rival].value);
      }
      has_holes_ =
          std::erase_if(moves, [](double move) { return std::isnan(move); }) > 0 || has_holes_;
      offsets_.push_back(offsets_.back() + mean(moves));
      const auto others = static_cast<double>(moves.size() - 1);
      squared_moves_ += others * square(standard_deviation(moves));
      distance_ += others * step(i);
      dof_ += others;
    }
  }

  double at(std::size_t rival, std::size_t rung) const {
    return rungs_[rung].scores[rival].value - offsets_[rung];
  }
  double dof() const { return dof_; }
  /// The variance that a score gains for each factor e of size.
  double movement() const { return squared_moves_ / distance_; }

  /// The noise of one score, if all that is not a steady drift were noise.
  Estimate roughness() const {
    const auto steps = static_cast<double>(rungs_.size() - 1);
    const double others = dof_ / steps;
    // Taking out each drift costs degrees of freedom, which a small table cannot spare.
    if (has_holes_ || dof_ - others < 4) {
      return {.std_error = std::sqrt(squared_moves_ / dof_ / 2), .dof = dof_};
    }
    const std::size_t last = rungs_.size() - 1;
    const double span = rungs_[last].log_size - rungs_[0].log_size;
    double squares = 0;
    double expected = 2 * (steps - ((step(1) + step(last)) / span));  // if the noise were 1
    for (std::size_t i = 1; i <= last; ++i) {
      expected += 2 * square(step(i) / span);
      for (std::size_t rival = 0; rival < rivals(); ++rival) {
        const double drift = (at(rival, last) - at(rival, 0)) * step(i) / span;
        squares += square(at(rival, i) - at(rival, i - 1) - drift);
      }
    }
    return {.std_error = std::sqrt(squares / others / expected), .dof = dof_ - others};
  }

 private:
  std::size_t rivals() const { return rungs_[0].scores.size(); }
  double step(std::size_t to) const { return rungs_[to].log_size - rungs_[to - 1].log_size; }

  const std::vector<Rung>& rungs_;
  std::vector<double> offsets_;
  bool has_holes_ = false;
  double squared_moves_ = 0;
  double distance_ = 0;
  double dof_ = 0;
};

double variance_of(const Rung& rung) {
  std::vector<double> values;
  for (const Estimate& score : rung.scores) {
    if (!std::isnan(score.value)) {
      values.push_back(score.value);
    }
  }
  return square(standard_deviation(values)) * (1 - (1 / static_cast<double>(values.size())));
}

/// Adds to each chance that of being the lowest of these independent normal variables. It steps
/// through the values that the lowest can take, and shares out each step by the hazard rates.
void add_chances_of_lowest(const std::vector<double>& means, const std::vector<double>& spreads,
                           std::vector<double>& chances) {
  constexpr int kSteps = 32;
  constexpr double kReach = 4.5;  // in standard deviations
  double low = HUGE_VAL;
  double high = HUGE_VAL;
  for (std::size_t i = 0; i < means.size(); ++i) {
    low = std::min(low, means[i] - (kReach * spreads[i]));
    high = std::min(high, means[i] + (kReach * spreads[i]));
  }
  std::vector<double> hazards(means.size());  // -ln of the chance to lie above the last step
  std::vector<double> added(means.size());
  double all_above = 1;
  for (int step = 1; step <= kSteps && all_above > 1e-4; ++step) {
    const double value = std::lerp(low, high, 1.0 * step / kSteps);
    for (std::size_t i = 0; i < means.size(); ++i) {
      const double z = (value - means[i]) / spreads[i];
      added[i] = z < -kReach ? 0 : -std::log(std::erfc(z / std::numbers::sqrt2) / 2) - hazards[i];
      hazards[i] += added[i];
    }
    const double total = std::reduce(added.begin(), added.end());
    for (std::size_t i = 0; i < means.size() && total > 0; ++i) {
      chances[i] -= all_above * std::expm1(-total) * added[i] / total;
    }
    all_above *= std::exp(-total);
  }
}

}  // namespace

RandomWalk::RandomWalk(const std::vector<Rung>& rungs, double log_target) {
  const Paths paths(rungs);
  const Estimate roughness = paths.roughness();
  const double movement = std::max(paths.movement(), kLeastMovement * variance_of(rungs.back()));
  const double mean_step =
      (rungs.back().log_size - rungs[0].log_size) / static_cast<double>(rungs.size() - 1);
  dof_ = 1 / ((1 / kMaxDof) + (1 / paths.dof()));
  const double ninety_percent = t_above(0.1, dof_);
  for (std::size_t rival = 0; rival < rungs[0].scores.size(); ++rival) {
    std::vector<std::size_t> own;
    for (std::size_t i = 0; i < rungs.size(); ++i) {
      if (!std::isnan(paths.at(rival, i))) {
        own.push_back(i);
      }
    }
    Score& score = scores_.emplace_back(std::nan(""));
    if (own.empty()) {
      continue;
    }
    const Rung& last = rungs[own.back()];
    const double distance = log_target - last.log_size;
    const double reach = std::max(distance, mean_step);  // Shorter steps were never seen.
    score.centre = paths.at(rival, own.back());
    double variance = kWalk * movement * reach;
    if (own.size() > 1) {
      score.drift = (score.centre - paths.at(rival, own[0])) * reach /
                    (last.log_size - rungs[own[0]].log_size);
    } else {
      variance += kDrift * movement * square(reach) / mean_step;  // that of a typical drift
    }
    const Estimate& noise = last.scores[rival].dof > 0 ? last.scores[rival] : roughness;
    const double least = noise.std_error * t_above(kNoiseTail, noise.dof) / ninety_percent;
    const double share = std::min(1.0, distance / std::numbers::ln10);
    // Rivals that are level throughout would otherwise divide 0 by 0.
    score.spread = std::sqrt(std::max({variance, share * square(least), 1e-200}));
  }
}

Estimate RandomWalk::gap(std::size_t a, std::size_t b) const {
  const double drift = std::sqrt(kDrift) * (scores_[a].drift - scores_[b].drift);
  return {.value = scores_[a].centre - scores_[b].centre,
          .std_error = std::hypot(scores_[a].spread, scores_[b].spread, drift),
          .dof = dof_};
}

double RandomWalk::gap_at_their_pace(std::size_t a, std::size_t b) const {
  return gap(a, b).value + scores_[a].drift - scores_[b].drift;
}

std::vector<double> RandomWalk::chances_of_best(const std::vector<std::size_t>& rivals) const {
  // A Fibonacci lattice covers the two variables that all rivals share. Unlike random draws, it
  // gives equal rivals equal chances, whatever their order.
  constexpr int kPoints = 233;
  constexpr int kStride = 144;
  std::vector<double> chances(rivals.size());
  std::vector<double> means(rivals.size());
  std::vector<double> spreads(rivals.size());
  for (int point = 0; point < kPoints; ++point) {
    const double chi =
        std::sqrt(quantile(boost::math::chi_squared(dof_), (point + 0.5) / kPoints) / dof_);
    const double shared =
        quantile(boost::math::normal(), ((point * kStride % kPoints) + 0.5) / kPoints);
    for (std::size_t i = 0; i < rivals.size(); ++i) {
      const Score& score = scores_[rivals[i]];
      means[i] = (chi * (score.centre - scores_[rivals[0]].centre)) +
                 (std::sqrt(kDrift) * shared * score.drift);
      spreads[i] = score.spread;
    }
    add_chances_of_lowest(means, spreads, chances);
  }
  const double total = std::reduce(chances.begin(), chances.end());
  std::ranges::transform(chances, chances.begin(), [&](double chance) { return chance / total; });
  return chances;
}

double chance_below_zero(const Estimate& gap) {
  const double tail = gap.p_nonzero() / 2;
  return gap.value < 0 ? 1 - tail : tail;
}

}  // namespace posweep::analysis
