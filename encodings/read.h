#pragma once

#include <memory>
#include <optional>

#include "encodings/table.h"
#include "support/config.h"

namespace posweep {

struct EncodingSettings {
  Config resolved;  // `type` and every option
  Config identity;  // `type` and the options that differ from their defaults
  /// The options that change only evaluation, which `identity` leaves out; null if there are none.
  Config evaluation_identity;
  std::optional<PositionIdLimits> position_id_limits;
  bool works_on_blocks = false;                      // in any layer
  bool transforms = false;                           // likewise
  std::vector<std::optional<std::int64_t>> windows;  // by layer
};

/// `entry` is a type's name, or a map of `type` and that type's options.
std::unique_ptr<Encoding> read_encoding(const Config& entry, const ModelShape& shape,
                                        const ParameterScope& parameters,
                                        EncodingSettings* settings = nullptr);

/// The keys that the entry's type asks for before it finds any fault.
std::vector<OptionInfo> keys_of_encoding(const Config& entry, const ModelShape& shape);

/// Removes `long_window_scale` from a model's entry, and returns it, or 0. Any type may have this
/// c: on a window of T tokens beyond the training length L, scores are multiplied by 1 + c ln(T /
/// L).
double take_long_window_scale(Config& entry);

/// Reads a model's entry only to check it.
EncodingSettings check_encoding(Config entry, const ModelShape& shape);

}  // namespace posweep
