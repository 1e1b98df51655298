#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <vector>

namespace posweep {

using Tensors = std::vector<at::Tensor>;

inline at::Tensor at_least_float32(const at::Tensor& x) {
  return x.element_size() == 2 ? x.to(at::kFloat) : x;
}

inline at::Tensor as_rows(const at::Tensor& x) { return x.view({-1, x.size(-1)}); }

inline at::Tensor pinned(const at::Tensor& host) {
  return host.new_empty(host.sizes(), host.options().pinned_memory(true)).copy_(host);
}

/// Through pinned memory, so that the host does not wait for a GPU.
inline at::Tensor upload(const at::Tensor& host, at::Device device) {
  return device.is_cpu() ? host : pinned(host).to(device, /*non_blocking=*/true);
}

/// On a CPU. It bypasses the dispatcher, which takes a few percent of a small model's step.
inline at::Tensor empty_floats(at::IntArrayRef shape) {
  return at::detail::empty_cpu(shape, at::kFloat);
}

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& x, std::int64_t offset = 0) {
  return x.defined() ? x.data_ptr<float>() + offset : nullptr;
}

}  // namespace posweep
