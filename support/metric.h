#pragma once

#include <cstdint>
#include <string>

namespace posweep {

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
