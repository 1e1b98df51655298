#pragma once

#include <string>
#include <vector>

#include "analysis/output/tables.h"

// Which encoding wins at a single level, whatever happens at the other levels.

namespace posweep::analysis {

/// Those that the winner has not beaten, best first. A rival whose runs crashed is among them, and
/// one that the measure does not apply to is not.
std::vector<std::size_t> unbeaten_rivals(const Results& results, const GridPoint& grid_point,
                                         std::size_t winner,
                                         const std::function<bool(std::size_t)>& is_beaten);

/// Names the winner at the headline's first level, at its last, and at the longest window.
std::vector<std::string> winner_sentences(const Findings& findings);

/// For each level of the headline's axis, the rivals that each encoding clearly beats.
Table wins_table(const Findings& findings);

/// Perplexity by the window of evaluation.
Table extrapolation_table(const Findings& findings);

/// Each gap to the baseline as the compute that the baseline would need to close it.
Table compute_table(const Findings& findings);

}  // namespace posweep::analysis
