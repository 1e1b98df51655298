#pragma once

#include <functional>

#include "trainer/kernels/kernels.h"

namespace posweep {

/// A whole attention of queries, keys and values [B, H, ., D] without a mask of its own, but with
/// a bias [1, H, Q, K].
using BiasedAttention = std::function<at::Tensor(const Tensors& qkv, const at::Tensor& bias)>;

/// Kernels::attention(), a block of queries at a time. If `fused` is given, it computes each block,
/// and every term must be such a bias. Otherwise the scores are explicit, which suits any term.
at::Tensor attend_by_blocks(const Kernels& kernels, const AttentionProblem& problem,
                            BiasedAttention fused = {});

}  // namespace posweep
