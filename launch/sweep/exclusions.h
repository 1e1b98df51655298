#pragma once

#include <vector>

#include "launch/sweep/axes.h"

namespace posweep {

/// The points of the grid that a sweep's `exclude`, which may be null, leaves to be trained.
/// Refuses a name that its axis lacks, and rules that leave an entry no run.
std::vector<AxisEntries> points_not_excluded(const Config* exclude, const Grid& grid);

}  // namespace posweep
