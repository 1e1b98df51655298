#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

/// Cells of text under a header row.
using Grid = std::vector<std::vector<std::string>>;

/// Every encoding, by its mean loss at the last place of `line`, then at the one before.
std::vector<std::size_t> best_first(const Results& results, const std::vector<Place>& line);

/// The lines along the focus's axis, its own first.
std::vector<std::vector<Place>> focus_first(const Findings& findings);

/// "4.123 ± 0.012", or the mean alone for one value.
std::string mean_and_spread(const std::vector<double>& values);

std::string perplexity_title(const Results& results, const std::vector<Place>& line, Axis axis);

/// Mean and standard deviation over seeds, a row per encoding and a column per place of `line`. A
/// cell also counts its runs that diverged, failed or are unfinished.
Grid perplexity_table(const Results& results, const std::vector<Place>& line, Axis axis);

}  // namespace posweep::analysis
