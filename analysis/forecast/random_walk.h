#pragma once

#include <vector>

#include "analysis/statistics/estimate.h"

// The model behind the forecast. docs/forecast.md has its formulas and its back-test.

namespace posweep::analysis {

/// The rivals' scores at one size. Lower is better, and only their differences matter.
struct Rung {
  double log_size = 0;
  /// By rival. The value is NaN for one that has no result, and the error for one without seeds.
  std::vector<Estimate> scores;
};

/// Each rival's score walks at random in log size, as far as the rivals have moved against each
/// other so far. Its drift so far may go on, stop or turn. Together the scores at the target follow
/// Student's t.
class RandomWalk {
 public:
  /// Takes two rungs or more, by size. Neighbours must have at least two rivals in common.
  RandomWalk(const std::vector<Rung>& rungs, double log_target);

  /// The score of `a` minus that of `b` at the target.
  Estimate gap(std::size_t a, std::size_t b) const;
  /// Where that gap would be if both went on drifting as they have.
  double gap_at_their_pace(std::size_t a, std::size_t b) const;
  /// For each of these rivals, the chance that it is the best of them.
  std::vector<double> chances_of_best(const std::vector<std::size_t>& rivals) const;

 private:
  /// At the target, a score is centre + (drift * shared normal + spread * own normal) / chi.
  struct Score {
    double centre = 0;
    double drift = 0;
    double spread = 0;
  };

  std::vector<Score> scores_;
  double dof_ = 0;
};

/// The chance that the gap's true value is below 0.
double chance_below_zero(const Estimate& gap);

}  // namespace posweep::analysis
