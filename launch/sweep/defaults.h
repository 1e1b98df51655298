#pragma once

#include <optional>
#include <string>

#include "launch/sweep/sweep.h"

// A run's id leaves out each setting that has its baseline value, which is the one in the option's
// own reader. So those values never change. A better default goes into a layer above them, and
// enters ids like any other setting. A folder keeps the layer that it began with.

namespace posweep {

/// The layer for a new folder: sections, as at the top of a sweep file.
Config current_defaults(bool on_gpus_with_bf16);

/// Says which settings of this sweep would differ in a new folder, which would have `current`.
std::optional<std::string> newer_defaults_notice(const Sweep& sweep, const Config& current);

}  // namespace posweep
