#pragma once

#include <cstdint>

namespace posweep::cpu {

/// Keeps the value at (row, column) where a 32-bit hash of the key and the index reaches the
/// threshold. With x = row * kRowStep + column + the key's low half, the hash is
/// x ^= x >> 16; x *= kFirstFactor; x ^= the key's high half; x ^= x >> 15; x *= kSecondFactor.
/// Stored results depend on it, so it never changes.
struct DropoutMask {
  static constexpr std::uint32_t kRowStep = 0x9E3779B1;
  static constexpr std::uint32_t kFirstFactor = 0x21F0AAAD;
  static constexpr std::uint32_t kSecondFactor = 0x735A2D97;

  std::uint64_t key = 0;
  std::uint32_t threshold = 0;  // rate x 2^32; 0 keeps everything
  float gain = 1;               // 1 / (1 - rate)
};

}  // namespace posweep::cpu
