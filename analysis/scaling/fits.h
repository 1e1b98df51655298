#pragma once

#include <string>
#include <vector>

#include "analysis/scaling/laws.h"
#include "analysis/statistics/estimate.h"
#include "analysis/tables/results.h"

namespace posweep::analysis {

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

/// Every encoding's fit across the sizes of one slice. A joint fit also takes in all budgets.
struct ScalingFits {
  /// This fixes the other axes. Its size is ignored, and for a joint fit so is its budget.
  GridPoint grid_point;
  bool joint = false;
  std::vector<ScalingFit> fits;
};

struct Scaling {
  std::string size_measure;  // such as "non-embedding parameters" or "FLOPs"
  std::vector<ScalingFits> groups;
};

Scaling fit_scaling(const Results& results);

}  // namespace posweep::analysis
