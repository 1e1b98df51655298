#pragma once

namespace posweep {
namespace gpu {
class Kernels;
}

/// What a device offers beyond the operations that ATen has on all of its kind.
struct DeviceKernels {
  /// Whether cuDNN has its fastest attention without a bias. It plans anew for each shape.
  bool cudnn = false;
  /// Ours, for bf16; null where this build has none for it.
  const gpu::Kernels* own = nullptr;
};

}  // namespace posweep
