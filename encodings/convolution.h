#pragma once

#include <ATen/core/Tensor.h>

namespace posweep {

/// y[t] = the sum over m of taps[m] x[t - m], by feature, for x [B, T, C] and taps [M, C]. Nothing
/// comes from before the start of a document, which the tokens' `token_positions` [1 or B, T] give.
at::Tensor causal_convolution(const at::Tensor& x, const at::Tensor& taps,
                              const at::Tensor& token_positions);

}  // namespace posweep
