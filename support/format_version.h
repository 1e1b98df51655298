#pragma once

#include <fmt/format.h>

#include <cstdint>

#include "support/config.h"

namespace posweep {

/// Throws an InputError where a stored file's format is `found`, and that is above `newest`.
inline void reject_newer_format(const Location& where, std::int64_t found, std::int64_t newest) {
  if (found > newest) {
    throw InputError(where, fmt::format("this has format version {}, and this posweep reads up to "
                                        "version {}; upgrade posweep",
                                        found, newest));
  }
}

inline void reject_newer_format(const Config& found, std::int64_t newest) {
  reject_newer_format(found.where(), found.as_integer("the format version"), newest);
}

}  // namespace posweep
