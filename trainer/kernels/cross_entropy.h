#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/compute.h"

namespace posweep {

struct TokenScores {
  at::Tensor losses;    // [N], in nats; 0 for an ignored target
  at::Tensor best;      // int64 [N], the likeliest token; meaningless for an ignored target
  at::Tensor gradient;  // [N, W], of the summed loss with respect to the hidden states
};

enum class HeadOutput : std::uint8_t { losses, best, gradients };

/// The cross-entropy of softmax(hidden [N, W] x weight [V, W] transposed) for int64 `targets` [N],
/// a chunk of rows at a time, so that the logits never exist whole. HeadOutput::gradients also adds
/// to the weight's gradient buffer while each chunk is at hand. Nothing enters autograd's graph.
/// The targets are on the host, so that it can leave out the ignored rows without waiting.
TokenScores cross_entropy(Compute compute, const at::Tensor& hidden, const at::Tensor& weight,
                          const at::Tensor& targets, HeadOutput wanted);

}  // namespace posweep
