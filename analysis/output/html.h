#pragma once

#include <string>
#include <vector>

#include "analysis/figures/figure.h"
#include "analysis/output/answer.h"

namespace posweep::analysis {

/// One page that needs no other file and runs no script.
std::string html_report(const Findings& findings, const Answer& answer,
                        const std::vector<Figure>& figures);

/// What was trained and how it was tuned, as far as the tables tell.
std::vector<std::string> setup_paragraphs(const Findings& findings);

/// How the findings were reached, in words that a paper can use.
std::string methods_paragraph(const Findings& findings);

}  // namespace posweep::analysis
