#pragma once

#include "support/config.h"

namespace posweep {

/// `variants` is another way to write the axis of rivals. This gives a sweep file in which it is
/// written as `encodings`, whose entries may override other settings too.
Config with_variants_as_encodings(Config file);

}  // namespace posweep
