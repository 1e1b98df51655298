#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"
#include "analysis/output/perplexity_table.h"

namespace posweep::analysis {

/// The verdict and gaps of each pair. Pairs whose order changed come first.
Table pair_table(const Findings& findings, const Comparison& comparison);
/// Each encoding's gap to the baseline along the headline's axis.
Table gap_table(const Findings& findings);
/// What each cell's tuning tried and chose.
Table tuning_table(const Findings& findings);
/// A row for each comparison but the headline.
Table exploratory_table(const Findings& findings);
/// The mean loss, its standard deviation and the train-validation gap at the headline's two levels.
Table noise_table(const Findings& findings);
Table scaling_table(const Findings& findings, const ScalingFits& group);
/// Perplexity by subset of the data.
Table subset_table(const Findings& findings, const GridPoint& grid_point);
/// Other measures of the whole validation and test splits.
Table measure_table(const Findings& findings, const GridPoint& grid_point);
/// The accuracy on a generated task, by test condition and problem size.
Table accuracy_table(const Findings& findings, const GridPoint& grid_point);
Table size_cost_table(const Findings& findings);
Table encoding_cost_table(const Findings& findings);
/// Every run that diverged, failed or is unfinished.
Table missing_table(const Findings& findings);

}  // namespace posweep::analysis
