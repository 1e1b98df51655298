#pragma once

#include <functional>

#include "trainer/kernels/kernels.h"

namespace posweep {

/// A whole attention of queries, keys and values [B, H, ., D] without a mask of its own, but with
/// a bias [1, H, Q, K].
using BiasedAttention = std::function<at::Tensor(const Tensors& qkv, const at::Tensor& bias)>;

/// Kernels::attention(), a block of queries at a time. Each block goes to `fused` if there is one,
/// whose terms must all be such a bias, and otherwise gets explicit scores, which take any term.
at::Tensor attend_by_blocks(const Kernels& kernels, const AttentionProblem& problem,
                            BiasedAttention fused = {});

}  // namespace posweep
