#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

struct Answer {
  std::string lead;  // the question and its answer
  std::vector<std::string> winners;
  Caveats caveats;  // of the headline's pairs
  std::map<Caveat, std::size_t> pairs_with;
  std::vector<std::string> details;
  std::vector<std::string> warnings;
};

/// The headline's answer in a few words: "Yes", "No", "Not wholly" and so on.
std::string conclusion(const std::vector<PairVerdict>& pairs);

Answer answer_of(const Findings& findings);

/// A line such as "Caveat for 3 pairs (untuned): ..." for each caveat, with its first few cases.
std::vector<std::string> caveat_lines(const Answer& answer, std::size_t most_cases);

/// What the terminal shows: the answer, and below it the tables of perplexity.
std::string terminal_text(const Findings& findings, const Answer& answer);

}  // namespace posweep::analysis
