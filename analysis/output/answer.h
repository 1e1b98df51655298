#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

struct Answer {
  std::string lead;  // the question and its answer
  std::vector<std::string> details;
  std::vector<std::string> warnings;
};

/// The headline's own words: "Yes", "No", "Not wholly" and so on.
std::string conclusion(const std::vector<PairVerdict>& pairs);

Answer answer_of(const Findings& findings);

/// The answer above the tables of perplexity.
std::string terminal_text(const Findings& findings, const Answer& answer);

}  // namespace posweep::analysis
