#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <ostream>
#include <string>

#include "trainer/kernels/kernels.h"

namespace posweep::testing {

struct BackEnd {
  std::string name;
  std::function<std::unique_ptr<Kernels>()> open;
  c10::DeviceType device = at::kCPU;
  /// Of the largest error, over the largest magnitude or 1.
  double tolerance = 5e-6;
  /// Of the widths that its own kernels take.
  std::int64_t multiple = 1;
  /// What attention with a bias must take.
  AttentionKernel biased = AttentionKernel::tiled;
  bool interpreted = false;  // and so slow that it gets fewer cases
};

inline void PrintTo(const BackEnd& back_end, std::ostream* out) { *out << back_end.name; }

/// Each operation and its gradients, at seeded random shapes, against the reference in float64.
/// A test program instantiates this with its back ends.
class EveryBackEnd : public ::testing::TestWithParam<BackEnd> {};

}  // namespace posweep::testing
