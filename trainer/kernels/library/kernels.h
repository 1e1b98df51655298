#pragma once

#include "trainer/kernels/kernels.h"

namespace posweep {

/// PyTorch's own fused kernels: for any GPU, and for `train.kernels: library`.
class LibraryKernels : public Kernels {
 public:
  LibraryKernels(at::ScalarType narrow_type, DeviceKernels offered)
      : Kernels(narrow_type), offered_(std::move(offered)) {}

  at::Tensor linear(const at::Tensor& x, const Weights& weights) const override;
  AttentionKernel choose_attention(const AttentionProblem& problem) const override;
  at::Tensor block_product(const at::Tensor& a, const at::Tensor& b, double scale) const override;

 protected:
  at::Tensor attend(const AttentionProblem& problem) const override;

  const DeviceKernels& offered() const { return offered_; }
  bool trusts(const KernelCase& wanted) const { return offered_.trusts(wanted); }
  bool trusts(AttentionKernel kernel, const AttentionProblem& problem) const;

 private:
  DeviceKernels offered_;
};

}  // namespace posweep
