#pragma once

#include <string>

#include "analysis/findings.h"

namespace posweep::analysis {

/// The contents of the files of these names. docs/verdicts.md describes their columns.
std::string verdicts_csv(const Findings& findings);
std::string agreement_csv(const Findings& findings);
std::string scaling_csv(const Findings& findings);
std::string forecast_csv(const Findings& findings);
std::string shortlist_csv(const Findings& findings);

}  // namespace posweep::analysis
