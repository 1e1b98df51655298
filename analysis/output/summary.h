#pragma once

#include <string>
#include <vector>

#include "analysis/output/answer.h"

namespace posweep::analysis {

/// The answer in at most eight short lines, which open both the terminal's text and the page.
std::vector<std::string> summary_lines(const Findings& findings, const Answer& answer);

/// Those lines, and below them the headline's table.
std::string terminal_text(const Findings& findings, const Answer& answer);

}  // namespace posweep::analysis
