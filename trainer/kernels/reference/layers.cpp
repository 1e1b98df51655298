#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>

#include "encodings/convolution.h"
#include "trainer/kernels/kernels.h"

namespace posweep {
namespace {

at::Tensor curve(const at::Tensor& x, cpu::Activation activation) {
  if (activation == cpu::Activation::relu) {
    return x.relu();
  }
  if (activation == cpu::Activation::silu) {
    return at::silu(x);
  }
  return at::gelu(x, activation == cpu::Activation::gelu_tanh ? "tanh" : "none");
}

}  // namespace

at::Tensor Kernels::look_up(const at::Tensor& table, const at::Tensor& ids) const {
  return at::embedding(table, ids);
}

at::Tensor Kernels::linear(const at::Tensor& x, const Weights& weights) const {
  return at::linear(for_product(x), for_product(weights.weight), for_product(weights.bias));
}

at::Tensor Kernels::activate(const at::Tensor& x, cpu::Activation activation, bool gated) const {
  if (!gated) {
    return curve(x, activation);
  }
  const Tensors halves = x.chunk(2, -1);
  return curve(halves[0], activation) * halves[1];
}

at::Tensor Kernels::add_convolution(const at::Tensor& x, const at::Tensor& taps,
                                    const at::Tensor& token_positions) const {
  return (x + causal_convolution(x, taps, token_positions)).to(x.scalar_type());
}

Residual Kernels::add_linear(const at::Tensor& residual, const at::Tensor& x,
                             const Weights& weights, const Dropout& dropout) const {
  return {total({residual, linear(x, weights), dropout})};
}

at::Tensor Kernels::total(const Residual& x) const {
  return x.branch.defined() ? x.sum + drop(x.branch, x.dropout) : x.sum;
}

at::Tensor Kernels::normalise(const at::Tensor& x, const NormWeights& norm) const {
  return norm.centred ? at::layer_norm(x, {x.size(-1)}, norm.weight, norm.bias, norm.epsilon)
                      : at::rms_norm(x, {x.size(-1)}, norm.weight, norm.epsilon);
}

at::Tensor Kernels::normalise_for_products(Residual& x, const NormWeights& norm) const {
  x = {total(x)};
  return normalise(x.sum, norm);
}

/// DropoutMask's hash in int64, where a 32-bit value times a 31-bit factor cannot overflow.
at::Tensor Kernels::apply_masks(const at::Tensor& x, const Dropout& dropout) const {
  using Mask = cpu::DropoutMask;
  constexpr std::int64_t kLowBits = 0xFFFFFFFF;
  const at::Tensor keys = dropout.keys.view({-1, 2, 1, 1});
  const at::Tensor rows = at::arange(x.size(-2), keys.options());
  const at::Tensor indices =
      rows.unsqueeze(1) * std::int64_t{Mask::kRowStep} + at::arange(x.size(-1), keys.options());
  const at::Tensor hash = (indices + keys.select(1, 0)).bitwise_and_(kLowBits);
  hash.bitwise_xor_(hash.bitwise_right_shift(16)).mul_(std::int64_t{Mask::kFirstFactor});
  hash.bitwise_and_(kLowBits).bitwise_xor_(keys.select(1, 1));
  hash.bitwise_xor_(hash.bitwise_right_shift(15)).mul_(std::int64_t{Mask::kSecondFactor});
  const at::Tensor kept = hash.bitwise_and_(kLowBits).ge(std::int64_t{dropout.threshold()});
  return x * kept.view(x.sizes()) * dropout.gain();
}

}  // namespace posweep
