#pragma once

#include <algorithm>
#include <cstdint>

namespace posweep {

/// Items `first` up to `first + count`.
struct IndexRange {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  /// One of `parts` consecutive ranges whose sizes differ by at most one.
  IndexRange part(std::int64_t index, std::int64_t parts) const {
    const std::int64_t start = count * index / parts;
    return {first + start, (count * (index + 1) / parts) - start};
  }
};

/// The items that two ranges have in common.
inline IndexRange overlap(IndexRange a, IndexRange b) {
  const std::int64_t first = std::max(a.first, b.first);
  return {first, std::max<std::int64_t>(0, std::min(a.end(), b.end()) - first)};
}

}  // namespace posweep
