#pragma once

#include <bit>
#include <cstdint>

#include "support/random.h"

namespace posweep {

/// Element `index` of the permutation of [0, size) that `key` selects, in constant memory: a
/// Feistel network on the next power of four, applied again until the value falls in range.
/// Stored results depend on this order, so it never changes.
constexpr std::int64_t shuffled(std::int64_t index, std::int64_t size, RandomKey key) {
  constexpr int kRounds = 8;
  const auto limit = static_cast<std::uint64_t>(size);
  const auto half_bits = static_cast<unsigned>(std::bit_width(limit) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  auto value = static_cast<std::uint64_t>(index);
  do {
    for (int round = 0; round < kRounds; ++round) {
      const std::uint64_t low = value & mask;
      const std::uint64_t noise = key.with(round).bits(static_cast<std::int64_t>(low));
      value = (low << half_bits) | (((value >> half_bits) + noise) & mask);
    }
  } while (value >= limit);
  return static_cast<std::int64_t>(value);
}

}  // namespace posweep
