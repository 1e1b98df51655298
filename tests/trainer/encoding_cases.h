#pragma once

#include <string>
#include <vector>

namespace posweep::testing {

/// Every type of the table with its defaults, then options that take other paths; each in YAML.
std::vector<std::string> encoding_cases();

/// Whether a case is to be refused without the causal mask.
bool is_causal_only(const std::string& encoding);

}  // namespace posweep::testing
