#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "encodings/encoding.h"
#include "trainer/kernels/compute.h"
#include "trainer/kernels/dropout.h"

namespace posweep {

/// An encoding that has gates or works on blocks of queries, in one layer.
struct BlockHook {
  const Encoding* encoding;
  EncodingContext context;
  at::Tensor input;      // AttentionBlock::input
  at::Tensor gate_sums;  // may be undefined
};

struct AttentionOptions {
  double scale = 1;
  bool causal = true;
  std::optional<Rotation> rotation;
  /// [H, N], for distances from first_distance() to T - 1. May be undefined.
  at::Tensor bias;
  Dropout dropout;
  std::vector<BlockHook> hooks;
  /// Queries per block, where attention goes by blocks; 0 chooses.
  std::int64_t block_size = 0;

  std::int64_t first_distance(std::int64_t length) const { return causal ? 0 : 1 - length; }
};

/// We choose, since PyTorch's own choice differs between passes and may store all T x T scores.
enum class AttentionKernel : std::uint8_t {
  tiled,      // ours, on a CPU in float32
  cpu_flash,  // PyTorch's, on a CPU in bf16
  own,        // ours, on a GPU in bf16
  cudnn,      // these three are PyTorch's on a GPU: for bf16 without a bias,
  flash,      // the same,
  efficient,  // and for float32 or a bias
  blocks,     // explicit scores, a block of queries at a time
};

std::string_view name_of(AttentionKernel kernel);

AttentionKernel choose_attention(Compute compute, const at::Tensor& qkv,
                                 const AttentionOptions& options);

/// qkv [B, T, 3, H, D] to [B, T, H x D]. On every path memory is linear in T.
at::Tensor attention(Compute compute, const at::Tensor& qkv, const AttentionOptions& options);

/// Applies a rotation with ordinary operations.
QueriesAndKeys rotate(const QueriesAndKeys& given, const Rotation& rotation);

}  // namespace posweep
