#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>

#include "encodings/encoding.h"
#include "trainer/kernels/compute.h"
#include "trainer/kernels/dropout.h"

namespace posweep {

/// Changes to the scores and the output of a block of queries: see Encoding.
struct BlockHooks {
  std::function<at::Tensor(const at::Tensor& scores, const AttentionBlock&)> scores;
  std::function<at::Tensor(const at::Tensor& output, const at::Tensor& probabilities,
                           const AttentionBlock&)>
      output;
  at::Tensor input;  // AttentionBlock::input
};

struct AttentionOptions {
  double scale = 1;
  bool causal = true;
  std::optional<Rotation> rotation;
  /// [H, N], for distances from first_distance() to T - 1. May be undefined.
  at::Tensor bias;
  Dropout dropout;
  std::optional<BlockHooks> hooks;
  /// Queries a block, where attention goes by blocks; 0 chooses.
  std::int64_t block_size = 0;

  std::int64_t first_distance(std::int64_t length) const { return causal ? 0 : 1 - length; }
};

/// qkv [B, T, 3, H, D] to [B, T, H x D]. On every path memory is linear in T.
at::Tensor attention(Compute compute, const at::Tensor& qkv, const AttentionOptions& options);

/// Applies a rotation with ordinary operations.
QueriesAndKeys rotate(const QueriesAndKeys& given, const Rotation& rotation);

}  // namespace posweep
