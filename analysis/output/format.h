#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

/// Stands in a table for a number that is not known.
inline constexpr const char* kNoValue = "-";

/// "1 pair", "6 pairs"
std::string counted(std::size_t count, const std::string& noun);
/// "a", "a and b", "a, b and c"
std::string listed(std::vector<std::string> items, const std::string& conjunction = "and");
std::string fixed(double value, int decimals);
/// "0.0123", or "1.23" where that is exact enough.
std::string nats(double value);
/// "0.0123 nats", for a gap that is not 0.
std::string gap_text(const Results& results, double gap);
/// "85%". A chance is never rounded to certainty.
std::string percent(double chance);
/// "a and b", or "a, b, c and 4 more"
std::string names_text(const Findings& findings, const std::vector<std::size_t>& encodings,
                       const std::string& conjunction = "and");
/// " by accuracy (higher is better)". The validation loss goes without saying.
std::string by_measure(const Measure& measure, const std::string& preposition = " by ");
/// "0.0123 [0.0101, 0.0145]"
std::string with_interval(const Estimate& estimate);
/// "4 to 9", "3 or more"; empty where seeds would not help.
std::string seeds_text(const SeedRange& range);
/// " (dataset pile, length 512)", or nothing.
std::string context_of(const Results& results, const GridPoint& grid_point, Axis axis);
/// "size 1m to 10m (dataset pile)"
std::string level_pair_text(const Results& results, const LevelPair& level_pair);
/// "3 hold, 1 reverses and 2 are undecided"
std::string tally(const std::vector<PairVerdict>& pairs);
/// " in nats per token", or nothing for another measure than a loss.
std::string in_unit(const Results& results);
/// "untuned gap_moving"
std::string caveat_names(const Caveats& caveats);

}  // namespace posweep::analysis
