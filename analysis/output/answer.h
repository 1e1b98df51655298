#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

/// All of a report's sentences about the verdicts. summary.h picks the few that are read first.
struct Answer {
  std::string lead;         // the whole question and its answer
  std::string verdict;      // That answer alone, such as "Yes: of 6 pairs, 6 hold."
  std::string provisional;  // A sentence that comes before either, if runs are missing.
  std::vector<std::string> winners;
  Caveats caveats;  // of the headline's pairs
  std::map<Caveat, std::size_t> pairs_with;
  std::vector<std::string> details;
  std::vector<std::string> warnings;
};

Answer answer_of(const Findings& findings);

/// A line such as "Caveat for 3 pairs (untuned): ..." for each caveat, with its first few cases.
std::vector<std::string> caveat_lines(const Answer& answer, std::size_t most_cases);

}  // namespace posweep::analysis
