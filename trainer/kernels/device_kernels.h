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

/// What a device offers beyond ATen's standard operations.
struct DeviceKernels {
  /// Whether cuDNN is this device's fastest kernel for attention without a bias.
  bool cudnn = false;
  /// Our Triton kernels; null if this build has none for the device.
  const gpu::Launcher* triton = nullptr;
  /// Null if the device has no CUDA graphs.
  Capture capture = nullptr;
  std::int64_t multiprocessors = 1;
  /// GPU back ends call this before each fused operation, and use the next best kernel on false.
  std::function<bool(const KernelCase&)> trusts = [](const KernelCase&) { return true; };

  /// Enough programs to fill the card, and few enough that their partial sums cost little.
  std::int64_t summing_programs() const { return 8 * multiprocessors; }
};

}  // namespace posweep
