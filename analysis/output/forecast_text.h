#pragma once

#include <string>
#include <vector>

#include "analysis/output/perplexity_table.h"

// The forecast of the headline's ladder, in words. Each is empty where there is nothing to say.

namespace posweep::analysis {

/// "1.5M parameters"
std::string target_text(const Findings& findings, const Forecast& forecast);
/// Who is likely to be best at the target and whom to keep, or why there is no forecast.
std::string forecast_sentence(const Findings& findings);
/// From which level on the ranking is informative, and how the forecast did on the largest.
std::string track_record(const Findings& findings);
/// A sentence for the rivals that have no forecast, and one for those that are catching up.
std::vector<std::string> forecast_warnings(const Findings& findings);
/// A row for each rival, with its chances and its gap to the leader.
Table forecast_table(const Findings& findings);
/// A row for each of the other ladders.
Table shortlist_table(const Findings& findings);

/// What to train next, with its cost and, for a sweep's folder, its command.
std::string next_step(const Findings& findings);

}  // namespace posweep::analysis
