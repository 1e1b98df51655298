#include "encodings/blocks.h"

#include <ATen/ops/arange.h>

namespace posweep {
namespace {

at::Tensor descending_from(std::int64_t largest, std::int64_t count,
                           const EncodingContext& context) {
  const at::Tensor distances =
      at::arange(largest, largest - count, -1, at::TensorOptions(context.device).dtype(at::kLong));
  return context.causal ? distances.clamp_min(0) : distances;
}

}  // namespace

at::Tensor relative_positions(const AttentionBlock& block, const EncodingContext& context) {
  const std::int64_t queries = block.queries.size(2);
  return descending_from(block.first_query + queries - 1, queries + block.keys.size(2), context);
}

at::Tensor relative_positions(const EncodingContext& context) {
  return descending_from(context.length - 1, 2 * context.length, context);
}

at::Tensor relative_shift(const at::Tensor& by_distance) {
  const std::int64_t queries = by_distance.size(-2);
  const std::int64_t count = by_distance.size(-1);
  // Query i has key j in column Q - 1 - i + j. Reading the same memory with rows that are one
  // element shorter moves key j to column j in every row.
  return by_distance.flatten(-2)
      .narrow(-1, queries - 1, queries * (count - 1))
      .unflatten(-1, {queries, count - 1})
      .narrow(-1, 0, count - queries);
}

}  // namespace posweep
