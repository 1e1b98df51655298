#pragma once

#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

/// What was trained and how it was tuned, as far as the tables tell.
std::vector<std::string> setup_paragraphs(const Findings& findings);

/// A sentence on what tuning chose for the headline's last level; or empty.
std::string chosen_values(const Findings& findings);

/// A sentence on what changes with the width between the headline's two sizes; or empty.
std::string ladder_changes(const Findings& findings);

/// A sentence on the pretrained models that runs start from; or empty.
std::string pretrained_models(const Findings& findings);

/// How the findings were reached, in words that a paper can use.
std::vector<std::string> methods_paragraphs(const Findings& findings);

}  // namespace posweep::analysis
