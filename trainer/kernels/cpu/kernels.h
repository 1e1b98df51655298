#pragma once

#include "trainer/kernels/kernels.h"

namespace posweep {

/// Our own kernels for a CPU. This folder deals their work to threads and ties them to autograd;
/// the arithmetic is in simd/. Tensors are float32 in either precision, and only the products of
/// linear layers and of the head round their factors.
class CpuKernels final : public Kernels {
 public:
  using Kernels::Kernels;

  at::Tensor for_product(const at::Tensor& x) const override { return x; }
  at::Tensor look_up(const at::Tensor& table, const at::Tensor& ids) const override;
  at::Tensor linear(const at::Tensor& x, const Weights& weights) const override;
  at::Tensor activated_linear(const at::Tensor& x, const Weights& weights,
                              cpu::Activation activation, bool gated) const override;
  Residual add_linear(const at::Tensor& residual, const at::Tensor& x, const Weights& weights,
                      const Dropout& dropout) const override;
  at::Tensor normalise(const at::Tensor& x, const NormWeights& norm) const override;
  at::Tensor normalise_for_products(Residual& x, const NormWeights& norm) const override;
  at::Tensor activate(const at::Tensor& x, cpu::Activation activation, bool gated) const override;
  at::Tensor add_convolution(const at::Tensor& x, const at::Tensor& taps,
                             const at::Tensor& token_positions) const override;
  AttentionKernel choose_attention(const AttentionProblem& problem) const override;

 private:
  bool in_bf16() const { return narrow_type() == at::kBFloat16; }
  at::Tensor apply_masks(const at::Tensor& x, const Dropout& dropout) const override;
  at::Tensor attend(const AttentionProblem& problem) const override;
  void score(const Chunk& chunk) const override;
};

}  // namespace posweep
