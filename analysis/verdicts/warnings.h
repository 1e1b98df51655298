#pragma once

#include <string>
#include <vector>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// Whether any run, including a tuning run, failed or has yet to finish.
bool is_provisional(const Results& results);

/// Sentences on whatever could make the results mislead.
std::vector<std::string> warnings_about(const Results& results);

/// The first few of `items`, and how many more there are.
std::string first_few(std::vector<std::string> items, std::size_t limit, const char* separator);

}  // namespace posweep::analysis
