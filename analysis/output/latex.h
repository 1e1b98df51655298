#pragma once

#include <map>
#include <string>

#include "analysis/findings.h"

namespace posweep::analysis {

/// By name, `table` environments that need the package booktabs. One without rows is empty.
std::map<std::string, std::string> latex_tables(const Findings& findings);

}  // namespace posweep::analysis
