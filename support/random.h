#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace posweep {

/// Randomness without state: a value depends only on the path of keys that leads to it, as in
/// `RandomKey(seed).with("init").with(name).normal(i)`. Stored results depend on every bit of this
/// file, so its arithmetic never changes.
class RandomKey {
 public:
  constexpr explicit RandomKey(std::int64_t seed = 0)
      : state_(mix(static_cast<std::uint64_t>(seed))) {}

  constexpr RandomKey with(std::int64_t part) const {
    return RandomKey(static_cast<std::int64_t>(bits(part)));
  }

  constexpr RandomKey with(std::string_view part) const {
    RandomKey key = with(-1 - static_cast<std::int64_t>(part.size()));
    for (const char c : part) {
      key = key.with(static_cast<unsigned char>(c));
    }
    return key;
  }

  constexpr std::uint64_t bits(std::int64_t index = 0) const {
    return mix(state_ + (static_cast<std::uint64_t>(index) * kGoldenGamma));
  }

  /// In [0, 1).
  constexpr double uniform(std::int64_t index = 0) const {
    return static_cast<double>(bits(index) >> 11U) * 0x1p-53;
  }

  /// In [0, bound); the bias is below bound / 2^64.
  constexpr std::int64_t below(std::int64_t bound, std::int64_t index = 0) const {
    return static_cast<std::int64_t>(bits(index) % static_cast<std::uint64_t>(bound));
  }

  /// Standard normal, by the Box-Muller transform.
  double normal(std::int64_t index = 0) const {
    return std::sqrt(-2 * std::log(1 - uniform(2 * index))) *
           std::cos(2 * std::numbers::pi * uniform((2 * index) + 1));
  }

 private:
  static constexpr std::uint64_t kGoldenGamma = 0x9E3779B97F4A7C15;

  /// One output of SplitMix64 (Steele, Lea and Flood 2014).
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x += kGoldenGamma;
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EB;
    return x ^ (x >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace posweep
