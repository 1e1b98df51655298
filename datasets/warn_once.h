#pragma once

#include <mutex>
#include <set>
#include <string>

#include "support/progress.h"

namespace posweep {

/// Warns only the first time, since one command looks at a dataset's files several times.
inline void warn_once(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> said;
  const std::scoped_lock lock(mutex);
  if (said.insert(message).second) {
    warn(message);
  }
}

}  // namespace posweep
