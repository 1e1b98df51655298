#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/device_kernels.h"

namespace posweep {

/// How operations are carried out. Each has a plain twin of ordinary ATen operations, which works
/// on any device and in any floating type, and which tests compare the fused one with.
struct Compute {
  bool fused = true;
  bool bf16 = false;  // for matrix products; everything else stays float32
  DeviceKernels device;

  /// Null where they do not apply.
  const gpu::Kernels* own_kernels() const { return fused && bf16 ? device.own : nullptr; }

  bool uses_cpu_kernels(const at::Tensor& x) const {
    return fused && !bf16 && x.is_cpu() && x.scalar_type() == at::kFloat;
  }

  at::Tensor for_product(const at::Tensor& x) const {
    return bf16 && x.defined() ? x.to(at::kBFloat16) : x;
  }
};

inline at::Tensor at_least_float32(const at::Tensor& x) {
  return x.scalar_type() == at::kBFloat16 ? x.to(at::kFloat) : x;
}

/// Through pinned memory, so that the host does not wait for a GPU.
inline at::Tensor upload(const at::Tensor& host, at::Device device) {
  if (device.is_cpu()) {
    return host;
  }
  const at::Tensor pinned = host.new_empty(host.sizes(), host.options().pinned_memory(true));
  return pinned.copy_(host).to(device, /*non_blocking=*/true);
}

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& x, std::int64_t offset = 0) {
  return x.defined() ? x.data_ptr<float>() + offset : nullptr;
}

}  // namespace posweep
