#pragma once

#include <ATen/core/Tensor.h>

namespace posweep {

/// How operations are carried out. Each has a plain twin of ordinary ATen operations, which works
/// on any device and in any floating type, and which tests compare the fused one with.
struct Compute {
  bool fused = true;
  bool bf16 = false;  // for matrix products; everything else stays float32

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

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& x, std::int64_t offset = 0) {
  return x.defined() ? x.data_ptr<float>() + offset : nullptr;
}

}  // namespace posweep
