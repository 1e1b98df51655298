#pragma once

#include <string>
#include <vector>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// Cells of text under a header row.
using Grid = std::vector<std::vector<std::string>>;

/// Every encoding, by its mean loss at the last place of `line`, then at the one before.
std::vector<std::size_t> best_first(const Results& results, const std::vector<Place>& line);

/// Mean and standard deviation over seeds, a row an encoding and a column a place of `line`. A cell
/// also counts its runs that diverged, failed or are unfinished.
Grid perplexity_table(const Results& results, const std::vector<Place>& line, Axis axis);

}  // namespace posweep::analysis
