#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

/// What was trained and how it was tuned, as far as the tables tell.
std::vector<std::string> setup_paragraphs(const Findings& findings);

/// How the findings were reached, in words that a paper can use.
std::string methods_paragraph(const Findings& findings);

}  // namespace posweep::analysis
