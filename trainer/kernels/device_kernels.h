#pragma once

#include <cstdint>
#include <functional>

#include "trainer/kernels/kernel_case.h"

namespace posweep {
namespace gpu {
class Launcher;
}

/// Records the operations that `work` queues, and returns a function that queues them all again,
/// with the same addresses and host values. Only that function gives results.
using Capture = std::function<void()> (*)(const std::function<void()>& work);

/// What a device offers beyond the operations that ATen has on all of its kind.
struct DeviceKernels {
  /// Whether cuDNN has its fastest attention without a bias.
  bool cudnn = false;
  /// Ours; null where this build has none for it.
  const gpu::Launcher* triton = nullptr;
  /// Null where it has no graphs.
  Capture capture = nullptr;
  std::int64_t multiprocessors = 1;
  /// A GPU's back ends ask before each fused operation, and take the next best way if refused.
  std::function<bool(const KernelCase&)> trusts = [](const KernelCase&) { return true; };

  /// Enough programs to fill the card, and few enough that their partial sums cost little.
  std::int64_t summing_programs() const { return 8 * multiprocessors; }
};

}  // namespace posweep
