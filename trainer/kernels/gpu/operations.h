#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/attention.h"
#include "trainer/kernels/gpu/kernels.h"
#include "trainer/kernels/layers.h"

// The operations of trainer/kernels/ on our own GPU kernels, with their gradients. Each `can_`
// says whether the kernels take an input's shape; where they do not, ATen does the work.

namespace posweep::gpu {

bool can_attend(const at::Tensor& qkv, const AttentionOptions& options);
/// bf16 [B, T, 3, H, D] to [B, T, H x D]. The options' rotation must have been applied.
at::Tensor attend(const Kernels& kernels, const at::Tensor& qkv, const AttentionOptions& options);

bool can_rotate(const at::Tensor& qkv, const Rotation& rotation);
/// bf16 [B, T, 3, H, D] to the same.
at::Tensor rotate(const Kernels& kernels, const at::Tensor& qkv, const Rotation& rotation);

bool can_normalise(const at::Tensor& x);
/// float32 to bf16.
at::Tensor normalise(const Kernels& kernels, const at::Tensor& x, const Weights& weights,
                     double epsilon, bool centred);

bool can_drop(const at::Tensor& x);
/// Dropout, with a mask for each matrix of x. A float32 `residual` is added to a bf16 x after it.
at::Tensor drop(const Kernels& kernels, const DropoutMasks& masks, const at::Tensor& x,
                const at::Tensor& residual = {});

/// Fills `losses` [N] from the first `words` columns of float32 `logits` and, if it is defined,
/// bf16 `d_logits` with their gradient.
void cross_entropy(const Kernels& kernels, const at::Tensor& logits, std::int64_t words,
                   const at::Tensor& targets, const at::Tensor& losses, const at::Tensor& d_logits);

}  // namespace posweep::gpu
