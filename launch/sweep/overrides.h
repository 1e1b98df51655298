#pragma once

#include <array>
#include <string>
#include <vector>

#include "support/config.h"

// "Overrides" are a map of the sections below and `seeds`: what the top level, a preset, an entry
// of an axis or --set says about a run.

namespace posweep {

inline constexpr std::array kSections = {"model", "train", "eval", "checkpoint", "parallel"};

/// Moves the sections and `seeds` out of `map`.
Config extract_overrides(Config& map);

/// Merges key by key, and `upper` wins. Its budget replaces that of `lower`, even in another unit.
Config overlay(const Config& lower, const Config& upper);

/// Rejects a key that `first` and `second` set differently, unless `forced` (--set) overrides it.
void reject_conflicts(const Config& first, const Config& second, const Config& forced);

/// The same values, all of them as if written at `where`.
Config relocated(const Config& value, const Location& where);

/// Applies each KEY=VALUE of --set: overrides are returned, and other keys are edited in `file`.
Config apply_assignments(const std::vector<std::string>& assignments, Config& file);

}  // namespace posweep
