#include "trainer/kernels/attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <limits>

#include "trainer/kernels/autograd.h"
#include "trainer/kernels/limits.h"
#include "trainer/kernels/tiled_attention.h"

namespace posweep {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// x is [B, H, T, D].
at::Tensor turn(const at::Tensor& x, const at::Tensor& cos_table, const at::Tensor& sin_table,
                bool interleaved) {
  const at::Tensor exact = at_least_float32(x);
  const at::Tensor cos = cos_table.unsqueeze(1).to(exact.scalar_type());
  const at::Tensor sin = sin_table.unsqueeze(1).to(exact.scalar_type());
  const std::int64_t pairs = cos.size(3);
  const std::int64_t side = interleaved ? 4 : 3;  // the dimension that tells a pair's members apart
  const at::Tensor paired = exact.narrow(3, 0, 2 * pairs);
  const Tensors members =
      (interleaved ? paired.unflatten(3, {pairs, 2}) : paired.unflatten(3, {2, pairs}))
          .unbind(side);
  const at::Tensor turned =
      at::stack({members[0] * cos - members[1] * sin, members[0] * sin + members[1] * cos}, side)
          .flatten(3)
          .to(x.scalar_type());
  return 2 * pairs == x.size(3) ? turned : at::cat({turned, x.slice(3, 2 * pairs)}, 3);
}

/// The kernel reads these as raw memory, and they come from encodings that anyone may write.
void check_shapes(const at::Tensor& qkv, const AttentionOptions& options) {
  const std::int64_t length = qkv.size(1);
  const std::vector<std::int64_t> table = {qkv.size(3), length - options.first_distance(length)};
  TORCH_CHECK(!options.bias.defined() || options.bias.sizes() == table,
              "a distance bias must be [heads, distances], but is ", options.bias.sizes());
  if (const auto& given = options.rotation) {
    for (const at::Tensor& angles :
         {given->query_cos, given->query_sin, given->key_cos, given->key_sin}) {
      TORCH_CHECK(angles.dim() == 3 && angles.sizes() == given->query_cos.sizes() &&
                      (angles.size(0) == 1 || angles.size(0) == qkv.size(0)) &&
                      angles.size(1) == length && 2 * angles.size(2) <= qkv.size(4),
                  "a rotation's tables must be [1 or batch, length, pairs], but one is ",
                  angles.sizes());
      TORCH_CHECK(!angles.requires_grad(), "learned angles belong in Encoding::transform");
    }
  }
}

/// What is added to the scores of a block, [1, H or 1, Q, K]: the bias, and -inf where masked.
/// `by_distance` [H or 1, 2T - 1] starts at distance 1 - T. Overlapping windows of it are the
/// rows, with their keys reversed; unlike a gather, their gradient is summed in a fixed order.
at::Tensor block_bias(const at::Tensor& by_distance, std::int64_t first_query, std::int64_t queries,
                      std::int64_t keys) {
  const std::int64_t zero = by_distance.size(1) / 2;
  return by_distance.narrow(1, zero + first_query - (keys - 1), queries + keys - 1)
      .unfold(1, keys, 1)
      .flip(2)
      .unsqueeze(0);
}

/// Attention a block of queries at a time, each recomputed in the backward pass.
class Blocks {
 public:
  Blocks(Compute compute, AttentionOptions options, const at::Tensor& values)
      : compute_(compute),
        options_(std::move(options)),
        fits_library_(values.is_cpu() || values.size(3) % 8 == 0) {}

  /// ATen's fused attention cannot show its scores to hooks, and draws its own dropout masks. On a
  /// GPU it would also form all T x T scores for heads whose width is no multiple of 8.
  bool uses_library() const {
    return compute_.fused && fits_library_ && !options_.hooks && options_.dropout.rate == 0;
  }

  at::Tensor attend(const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) const {
    const std::int64_t length = queries.size(2);
    const std::int64_t size = block_size(queries);
    const at::Tensor table = table_by_distance(queries);
    const at::Tensor input = options_.hooks ? options_.hooks->input : at::Tensor();
    const Tensors blocks = queries.split(size, 2);
    const auto parts = [&](std::int64_t index) -> Tensors {
      const std::int64_t seen = options_.causal ? std::min((index + 1) * size, length) : length;
      return {blocks[index], keys.narrow(2, 0, seen), values.narrow(2, 0, seen), table, input};
    };
    if (blocks.size() == 1) {
      return one(parts(0), 0);
    }
    // Both passes take the last and largest block first, so that each fits in the memory that the
    // one before has freed. Growing blocks would leave holes that add up to T x T scores.
    Tensors outputs(blocks.size());
    for (std::int64_t index = std::ssize(blocks) - 1; index >= 0; --index) {
      const c10::NoGradGuard no_graph;
      outputs[index] = one(parts(index), index * size);
    }
    for (std::int64_t index = 0; index < std::ssize(blocks); ++index) {
      outputs[index] = with_recomputed_gradient(
          outputs[index], parts(index),
          [*this, first = index * size](const Tensors& given) { return one(given, first); });
    }
    return at::cat(outputs, 2);
  }

 private:
  std::int64_t block_size(const at::Tensor& queries) const {
    if (options_.block_size > 0) {
      return options_.block_size;
    }
    const std::int64_t most_scores = scores_a_block(!queries.is_cpu());
    const std::int64_t scores_a_query = queries.size(0) * queries.size(1) * queries.size(2);
    return std::clamp<std::int64_t>(most_scores / scores_a_query / 16 * 16, 16, 512);
  }

  /// The bias for distances 1 - T to T - 1, or undefined. The library takes the mask in it too.
  at::Tensor table_by_distance(const at::Tensor& queries) const {
    if (!options_.bias.defined()) {
      return {};
    }
    const at::Tensor table = options_.bias.to(at::promote_types(queries.scalar_type(), at::kFloat));
    const std::int64_t future = options_.causal ? queries.size(2) - 1 : 0;
    return at::constant_pad_nd(table, {future, 0}, uses_library() ? kMasked : 0);
  }

  at::Tensor one(const Tensors& parts, std::int64_t first) const {
    const std::int64_t queries = parts[0].size(2);
    const std::int64_t keys = parts[1].size(2);
    const at::Tensor bias =
        parts[3].defined() ? block_bias(parts[3], first, queries, keys) : parts[3];
    if (uses_library()) {
      return at::scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                              bias.to(parts[0].scalar_type()).contiguous(), 0,
                                              false, options_.scale);
    }
    const auto counting = parts[0].options().dtype(at::kLong);
    const AttentionBlock block{
        .input = parts[4],
        .queries = at_least_float32(parts[0]),
        .keys = at_least_float32(parts[1]),
        .first_query = first,
        .distances =
            at::arange(first, first + queries, counting).unsqueeze(1) - at::arange(keys, counting),
        .scale = options_.scale};
    at::Tensor scores = block.queries.mul(block.scale).matmul(block.keys.transpose(2, 3));
    scores = bias.defined() ? scores + bias : scores;
    scores = options_.hooks ? options_.hooks->scores(scores, block) : scores;
    scores = options_.causal ? scores.masked_fill(block.distances.lt(0), kMasked) : scores;
    const at::Tensor probabilities = options_.dropout.apply(compute_, scores.softmax(3), first);
    const at::Tensor output = probabilities.matmul(at_least_float32(parts[2]));
    return options_.hooks ? options_.hooks->output(output, probabilities, block) : output;
  }

  Compute compute_;
  AttentionOptions options_;
  bool fits_library_;
};

}  // namespace

QueriesAndKeys rotate(const QueriesAndKeys& given, const Rotation& rotation) {
  return {turn(given.queries, rotation.query_cos, rotation.query_sin, rotation.interleaved),
          turn(given.keys, rotation.key_cos, rotation.key_sin, rotation.interleaved)};
}

at::Tensor attention(Compute compute, const at::Tensor& qkv, const AttentionOptions& options) {
  check_shapes(qkv, options);
  if (compute.uses_cpu_kernels(qkv) && !options.hooks) {
    return tiled_attention(qkv, options);
  }
  const Tensors parts = qkv.unbind(2);
  const at::Tensor values = parts[2].transpose(1, 2);
  QueriesAndKeys both{parts[0].transpose(1, 2), parts[1].transpose(1, 2)};
  if (options.rotation) {
    both = rotate(both, *options.rotation);
  }
  const Blocks blocks(compute, options, values);
  const at::Tensor output =
      blocks.uses_library() && !options.bias.defined()
          ? at::scaled_dot_product_attention(both.queries, both.keys, values, {}, 0, options.causal,
                                             options.scale)
          : blocks.attend(both.queries, both.keys, values);
  return output.transpose(1, 2).flatten(2);
}

}  // namespace posweep
