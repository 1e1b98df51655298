#pragma once

#include <string>

#include "analysis/findings.h"
#include "analysis/output/perplexity_table.h"

namespace posweep::analysis {

/// The contents of the files of these names. docs/verdicts.md describes their columns.
std::string verdicts_csv(const Findings& findings);
std::string agreement_csv(const Findings& findings);
std::string scaling_csv(const Findings& findings);
std::string crossovers_csv(const Findings& findings);

/// A `table` environment that needs the package booktabs.
std::string latex_table(const Grid& grid, const std::string& caption);

}  // namespace posweep::analysis
