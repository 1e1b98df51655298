#pragma once

#include <string>
#include <vector>

#include "analysis/figures/figures.h"
#include "analysis/output/answer.h"

namespace posweep::analysis {

/// The text of findings.json, from which posweep.rendering makes the page, the figures and the
/// LaTeX tables. Numbers in sentences and tables are already rounded and formatted.
std::string findings_json(const Findings& findings, const Answer& answer,
                          const std::vector<Figure>& figures);

/// The text of figures/NAME.csv: the points of each series in turn. findings.json says how many
/// rows each series has.
std::string figure_csv(const Figure& figure);

}  // namespace posweep::analysis
