#pragma once

#include <string>
#include <vector>

#include "analysis/scaling/laws.h"
#include "analysis/verdicts/agreement.h"

namespace posweep::analysis {

/// Crossovers are looked for up to this many times the largest size.
inline constexpr double kCrossoverReach = 100;

struct ScalingFit {
  std::size_t encoding = 0;
  std::vector<ScalingPoint> points;  // mean losses, by size
  std::string no_fit;                // the reason; the rest is set where it is empty
  ScalingLaw law;
  ScalingLaw low;  // the 95% interval of each parameter
  ScalingLaw high;
  /// Of the mean loss at the largest size, from a fit without that size.
  double held_out_prediction = kUnknown;
  double held_out_loss = kUnknown;
};

/// Where two fitted laws last cross.
struct Crossover {
  std::size_t better_below = 0;
  std::size_t better_above = 0;
  double params = 0;
  bool extrapolated = false;
  double share = 0;   // of refits on simulated noise, those that cross this way
  Interval interval;  // among those
};

/// The fits of every encoding to one line of sizes or, where `joint`, to all its budgets.
struct ScalingFits {
  Place place;  // its size is of no account, nor is its budget where `joint`
  bool joint = false;
  std::vector<ScalingFit> fits;
  std::vector<Crossover> crossovers;
  Agreement held_out_agreement;  // of the predicted order with the observed one
};

struct Scaling {
  std::string size_measure;  // "non-embedding parameters" or "parameters"
  std::vector<ScalingFits> groups;
};

Scaling fit_scaling(const Results& results);

}  // namespace posweep::analysis
