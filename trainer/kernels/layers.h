#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/compute.h"
#include "trainer/kernels/cpu/rows.h"

namespace posweep {

/// Parameters as they are stored: see gradient_buffer. The bias may be undefined.
struct Weights {
  at::Tensor weight;
  at::Tensor bias;
};

/// x [..., in] times weight [out, in] transposed, plus the bias and, if defined, the residual.
at::Tensor linear(Compute compute, const at::Tensor& x, const Weights& weights,
                  const at::Tensor& residual = {});

/// curve(linear(x))
at::Tensor activated_linear(Compute compute, const at::Tensor& x, const Weights& weights,
                            cpu::Activation activation);

at::Tensor activate(const at::Tensor& x, cpu::Activation activation);

/// Layer norm over the last dimension or, if not `centred`, RMS norm. Where only products will read
/// the result, it may come in their type.
at::Tensor normalise(Compute compute, const at::Tensor& x, const Weights& weights, double epsilon,
                     bool centred, bool for_products = false);

/// Rows of `table` [V, W] for `ids` [...], as [..., W].
at::Tensor look_up(Compute compute, const at::Tensor& table, const at::Tensor& ids);

}  // namespace posweep
