#pragma once

#include "launch/sweep/sweep.h"

// What a sweep file leaves to be decided by results: rates, options and the number of seeds.

namespace posweep {

/// The values of a key of `train` that may be a list; none where it is absent.
std::vector<Config> alternatives(const Config& train, const std::string& key);

/// Sets the cell's seeds and interim analyses.
void read_seeds(const Config& given, SweepCell& cell);

/// Lets the cells that have the default seeds get more, where a reversal needs them.
void allow_seeds_to_confirm(Sweep& sweep);

/// Sets whose choice each cell takes, from the top level's `tune_at` and the cells' parents and
/// trunks.
void choose_tuning_cells(const Config& given, Sweep& sweep);

/// The first is the sweep's tuning seed. None is among its seeds.
std::vector<std::int64_t> tuning_seeds_of(const Sweep& sweep);

}  // namespace posweep
