#pragma once

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// Fills in a margin that suits the measure, unless the options give one: 0.01 nats per token for a
/// loss, 0.003 bits per byte, one percentage point of an accuracy, and else 1% of the median value.
ReportOptions with_fitting_margin(ReportOptions options, const Results& results);

}  // namespace posweep::analysis
