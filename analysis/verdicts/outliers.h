#pragma once

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// The runs of a pair that lie 10 standard deviations, and twice the margin, from the other seeds.
Cell outlier_runs(const Results& results, const GridPoint& from, const GridPoint& to, std::size_t a,
                  std::size_t b, double margin);

}  // namespace posweep::analysis
