#pragma once

#include <cstdint>
#include <string>

namespace posweep {

/// In a protocol, before the most tokens that a target saw. It marks the figures that count only
/// targets beyond the training length.
inline constexpr const char* kLongContext = "long_context=";

/// A row of metrics.csv.
struct Metric {
  std::int64_t step = 0;
  std::string split;
  std::string protocol;
  std::string metric;
  std::int64_t eval_len = 0;
  std::string subset;
  double value = 0;
};

}  // namespace posweep
