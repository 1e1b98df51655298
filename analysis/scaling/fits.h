#pragma once

#include <string>
#include <vector>

#include "analysis/scaling/laws.h"
#include "analysis/verdicts/agreement.h"

namespace posweep::analysis {

/// The search for crossovers goes up to this many times the largest size.
inline constexpr double kCrossoverReach = 100;

struct ScalingFit {
  std::size_t encoding = 0;
  std::vector<ScalingPoint> points;  // mean losses, by size
  std::string no_fit;  // Why there is no fit. The fields below are set only if this is empty.
  ScalingLaw law;
  ScalingLaw low;  // the 95% interval of each parameter
  ScalingLaw high;
  /// The back-test: the mean loss at the largest size, as predicted by a fit without that size.
  double held_out_prediction = kUnknown;
  double held_out_loss = kUnknown;
};

/// Where two fitted laws last cross.
struct Crossover {
  std::size_t better_below = 0;
  std::size_t better_above = 0;
  double params = 0;
  bool extrapolated = false;
  double share = 0;   // The share of refits on simulated noise that cross in the same direction.
  Interval interval;  // The 95% interval of `params` among those refits.
};

/// Every encoding's fit across the sizes of one slice. A joint fit also takes in all budgets.
struct ScalingFits {
  /// This fixes the other axes. Its size is ignored, and for a joint fit so is its budget.
  GridPoint grid_point;
  bool joint = false;
  std::vector<ScalingFit> fits;
  std::vector<Crossover> crossovers;
  /// How well the back-test's predicted order agrees with the observed one.
  Agreement held_out_agreement;
};

struct Scaling {
  std::string size_measure;  // such as "non-embedding parameters" or "FLOPs"
  std::vector<ScalingFits> groups;
};

Scaling fit_scaling(const Results& results);

}  // namespace posweep::analysis
