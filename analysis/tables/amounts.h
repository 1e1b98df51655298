#pragma once

#include <string>
#include <vector>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// The levels of the sizes or of the budgets, as numbers that all rivals share.
struct Amounts {
  std::string unit;            // such as "non-embedding parameters" or "FLOPs"
  std::vector<double> values;  // One that the table does not tell is kUnknown.

  bool all_known() const;
};

Amounts amounts_of(const Results& results, Axis axis);

}  // namespace posweep::analysis
