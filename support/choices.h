#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/options.h"

namespace posweep {

/// `names` are in the order of the enumeration, whose first value is the default.
template <typename Enum>
Enum choose(Options& options, const std::string& key, const std::vector<std::string>& names,
            const std::string& help) {
  return static_cast<Enum>(std::ranges::find(names, options.choice(key, names, help)) -
                           names.begin());
}

}  // namespace posweep
