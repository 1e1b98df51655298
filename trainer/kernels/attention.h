#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "encodings/encoding.h"
#include "trainer/kernels/dropout.h"
#include "trainer/kernels/tensors.h"

namespace posweep {

/// One layer's attention. A score is scale x q . k of the rotated vectors, plus the bias, and then
/// the terms in their order.
struct AttentionProblem {
  at::Tensor qkv;  // [B, T, 3, H, D]
  double scale = 1;
  bool causal = true;
  /// The range of keys that each query sees, from EncodingContext::spans(); undefined if no key is
  /// masked. Key j is in query i's span exactly if i is in j's. Neither end decreases along a
  /// sequence.
  at::Tensor spans;
  std::int64_t window = 0;  // every visible distance is below this; 0 for no limit
  /// [H]: an extra logit in each softmax, whose value vector is 0. May be undefined.
  at::Tensor sinks;
  /// The values' real width if they are zero-padded to the width of queries and keys; else 0.
  std::int64_t value_width = 0;
  std::optional<Rotation> rotation;
  /// [H, N], for distances from first_distance() to T - 1. May be undefined.
  at::Tensor bias;
  std::vector<ScoreTerm> terms;
  Dropout dropout;
  /// Whether this shape comes again and again, as in training. cuDNN plans anew for each.
  bool recurring = true;
  /// Queries per block, where attention goes by blocks; 0 chooses.
  std::int64_t block_size = 0;

  std::int64_t first_distance() const { return causal ? 0 : 1 - qkv.size(1); }
  bool has_spans_or_sinks() const { return spans.defined() || sinks.defined(); }
  /// Checks the shapes of the bias, decays and rotation tables. Kernels read them as raw memory,
  /// and they may come from a user's encoding.
  void check_shapes() const;
  /// Queries, keys and values [B, H, T, D], rotated with ordinary operations.
  Tensors unpacked() const;
};

/// posweep picks the kernel itself, since PyTorch's choice differs between passes and may store all
/// T x T scores.
enum class AttentionKernel : std::uint8_t {
  tiled,      // ours, on a CPU, for a rotation and a bias
  row_block,  // ours, on a CPU, for score terms, spans and sinks
  cpu_flash,  // PyTorch's, on a CPU
  triton,     // ours, on a GPU in bf16
  cudnn,      // PyTorch's, on a GPU in bf16, without a bias
  flash,      // PyTorch's, for the same cases as cudnn
  efficient,  // PyTorch's, on a GPU, for float32 or a bias
  chunked,    // explicit scores, a block of queries at a time
};

std::string_view name_of(AttentionKernel kernel);

/// Applies a rotation with ordinary operations.
QueriesAndKeys rotate(const QueriesAndKeys& given, const Rotation& rotation);

}  // namespace posweep
