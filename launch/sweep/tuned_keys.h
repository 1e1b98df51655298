#pragma once

#include <functional>

#include "launch/sweep/sweep.h"

// Finds the settings of a cell that are left to tuning: lists, `auto`, and what the defaults tune.

namespace posweep {

/// A run's settings with these values in place of theirs.
Config with_overrides(Config settings, const Overrides& overrides);

/// The numbers of a list, which must differ.
std::vector<Config> distinct_numbers(const Config& given, const std::string& name);

struct SearchContext {
  const Config& defaults;   // the folder's layer
  const SweepCell* parent;  // that the cell continues; or null
  /// Reads a run's settings. It gets each listed value.
  std::function<RunSpec(const Config&)> check;
};

/// Sets the cell's settings, spec and search space.
void read_search(Config settings, const SearchContext& context, SweepCell& cell);

}  // namespace posweep
