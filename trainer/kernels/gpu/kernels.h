#pragma once

#include "trainer/kernels/gpu/launcher.h"
#include "trainer/kernels/library/kernels.h"

namespace posweep::gpu {

/// Our own kernels for a GPU in bf16. Shapes that they do not take, and cases that the device
/// does not trust, fall to the library's.
class TritonKernels final : public LibraryKernels {
 public:
  explicit TritonKernels(const DeviceKernels& offered)
      : LibraryKernels(offered.triton->narrow_type(), offered), launcher_(*offered.triton) {}

  at::Tensor activated_linear(const at::Tensor& x, const Weights& weights,
                              cpu::Activation activation, bool gated) const override;
  Residual add_linear(const at::Tensor& residual, const at::Tensor& x, const Weights& weights,
                      const Dropout& dropout) const override {
    return {residual, linear(x, weights), dropout};
  }
  at::Tensor total(const Residual& x) const override;
  at::Tensor normalise_for_products(Residual& x, const NormWeights& norm) const override;
  AttentionKernel choose_attention(const AttentionProblem& problem) const override;

 private:
  at::Tensor apply_masks(const at::Tensor& x, const Dropout& dropout) const override;
  at::Tensor attend(const AttentionProblem& given) const override;
  void softmax(at::Tensor logits, const Chunk& chunk, at::Tensor d_logits) const override;

  bool can_drop(const at::Tensor& x) const;
  /// Applies the problem's rotation to its qkv, if the kernel takes it.
  void try_to_rotate(AttentionProblem& problem) const;

  const Launcher& launcher_;
};

}  // namespace posweep::gpu
