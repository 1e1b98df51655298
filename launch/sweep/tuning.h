#pragma once

#include "launch/sweep/sweep.h"

// What a sweep file leaves to be decided by results: rates, options and the number of seeds.

namespace posweep {

/// The values of a key of `train` that may be a list; none where it is absent.
std::vector<Config> alternatives(const Config& train, const std::string& key);

/// Sets the cell's seeds and interim analyses.
void read_seeds(const Config& given, SweepCell& cell);

/// A run's settings with these values in place of theirs.
Config with_overrides(Config settings, const Overrides& overrides);

/// Sets the cell's settings, spec and search space, from settings that may have `lr: auto` and
/// lists of learning rates or options. `check` reads a run's settings, and gets each listed value.
void read_search(Config settings, const std::function<RunSpec(const Config&)>& check,
                 SweepCell& cell);

/// Sets whose choice each cell takes, from the top level's `tune_at` and the cells' parents and
/// trunks.
void choose_tuning_cells(const Config& given, Sweep& sweep);

/// The first is the sweep's tuning seed. None is among its seeds.
std::vector<std::int64_t> tuning_seeds_of(const Sweep& sweep);

}  // namespace posweep
