#include "encodings/blocks.h"

#include <ATen/ops/arange.h>

namespace posweep {

at::Tensor falling_distances(const AttentionBlock& block, const EncodingContext& context) {
  const at::Tensor distances =
      at::arange(block.first_query + block.queries.size(2) - 1,
                 block.first_query - block.keys.size(2) - 1, -1, block.distances.options());
  return context.causal ? distances.clamp_min(0) : distances;
}

at::Tensor spread_over_keys(const at::Tensor& by_distance) {
  const std::int64_t queries = by_distance.size(-2);
  const std::int64_t count = by_distance.size(-1);
  // Query i finds key j in column Q - 1 - i + j: rows that are one shorter line them up.
  return by_distance.flatten(-2)
      .narrow(-1, queries - 1, queries * (count - 1))
      .unflatten(-1, {queries, count - 1})
      .narrow(-1, 0, count - queries);
}

}  // namespace posweep
