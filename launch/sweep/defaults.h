#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/sweep/sweep.h"

// A run's id leaves out each setting that has its baseline value, which is the one in the option's
// own reader. So those values never change. A better default goes into a layer above them, and
// enters ids like any other setting. A folder keeps the layer that it began with.

namespace posweep {

/// The layer for a new folder: sections as at the top of a sweep file, options of `datasets`, and
/// options of `encodings` by type.
Config current_defaults(bool on_gpus_with_bf16);

/// Whether the layer gives every rival a fair chance: it tunes the rate and each main setting, adds
/// seeds to confirm a reversal, and lets nothing of an encoding drift with the size.
bool has_tuning_defaults(const Config& layer);

/// `rope` as `{type: rope}`.
Config encoding_as_map(const Config& entry);

/// An encoding's entry with the layer's options for its type, and for those of its parts.
/// `parent_length` is what a RoPE scaling starts from in a second stage, and otherwise 0.
Config with_encoding_defaults(Config entry, const Config& layer, std::int64_t parent_length);

/// Says which settings of this sweep would differ in a new folder, which would have `current`.
std::optional<std::string> newer_defaults_notice(const Sweep& sweep, const Config& current);

}  // namespace posweep
