#include "encodings/score_terms.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "encodings/blocks.h"

namespace posweep {
namespace {

using at::Tensor;

template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};

/// From the window's 2T falling distances, along the last dimension, to the block's Q + K.
Tensor of_block(const Tensor& by_distance, const AttentionBlock& block) {
  const std::int64_t queries = block.queries.size(2);
  return by_distance.narrow(-1, (by_distance.size(-1) / 2) - block.first_query - queries,
                            queries + block.keys.size(2));
}

/// int64 [Q, K]: each pair's row.
Tensor rows_of(const RelativeVectors& relative, const AttentionBlock& block) {
  // Overlapping windows of the distances, of which the last query has the first.
  return of_block(relative.rows, block)
      .unfold(0, block.keys.size(2), 1)
      .narrow(0, 0, block.queries.size(2))
      .flip(0)
      .contiguous();
}

Tensor add(const KeyDecay& term, const Tensor& scores, const AttentionBlock& block) {
  const Tensor gained = term.sums.narrow(2, block.first_query, block.queries.size(2)).unsqueeze(3) +
                        term.sums.narrow(2, 0, block.keys.size(2)).neg().unsqueeze(2);
  return scores + gained.to(scores.scalar_type());
}

Tensor add(const KeyBias& term, const Tensor& scores, const AttentionBlock& block) {
  return scores + (block.keys * term.vectors.unsqueeze(1)).sum(3).unsqueeze(2);
}

/// Each query meets each row once, [B, H, Q, R], and each pair then takes its own.
Tensor add(const RelativeKeys& term, const Tensor& scores, const AttentionBlock& block) {
  const bool by_rows = term.keys.rows.defined();
  const Tensor keys = by_rows ? term.keys.vectors.mT() : of_block(term.keys.vectors.mT(), block);
  const Tensor by_row = term.offset.defined()
                            ? ((block.queries + term.offset.unsqueeze(1)) * term.scale).matmul(keys)
                            : block.queries.matmul(keys).mul(term.scale);
  return scores + (by_rows ? by_row.gather(3, rows_of(term.keys, block).expand_as(scores))
                           : spread_over_keys(by_row));
}

Tensor add(const RelativeQueries& term, const Tensor& scores, const AttentionBlock& block) {
  // Keys outside [first, end) get one of the outermost rows from every query, and so meet no other.
  const Tensor& by_row = term.queries.vectors;
  const std::int64_t keys = block.keys.size(2);
  const std::int64_t queries = block.queries.size(2);
  const std::int64_t first = std::max<std::int64_t>(0, block.first_query - term.highest);
  const std::int64_t end = std::min(keys, block.first_query + queries - term.lowest);
  const auto of_far_keys = [&](std::int64_t row, std::int64_t from, std::int64_t to) {
    return by_row.narrow(-2, row, 1)
        .matmul(block.keys.slice(2, from, to).mT())
        .expand({-1, -1, queries, -1});
  };
  const Tensor rows = rows_of(term.queries, block).expand_as(scores).slice(3, first, end);
  const Tensor of_near_keys = by_row.matmul(block.keys.slice(2, first, end).mT()).gather(2, rows);
  return scores + at::cat({of_far_keys(-1, 0, first), of_near_keys, of_far_keys(0, end, keys)}, 3);
}

Tensor add(const RelativeValues& /*term*/, const Tensor& scores, const AttentionBlock& /*block*/) {
  return scores;
}

Tensor add(const CountedKeys& term, const Tensor& scores, const AttentionBlock& block) {
  const std::int64_t largest = term.table.size(0) - 1;
  const Tensor gates = scores.sigmoid().masked_fill(block.distances.lt(0), 0);
  const Tensor places = gates.flip(3).cumsum(3).flip(3).clamp_max(largest);
  // Clamped again since a diverged run has NaN here, which must not become an index.
  const Tensor below = places.detach().to(at::kLong).clamp_(0, largest - 1);
  const Tensor by_row = block.queries.matmul(term.table.t());
  return (scores + by_row.gather(3, below))
      .addcmul(by_row.diff(1, 3).gather(3, below), places - below);
}

AttentionBlock for_hooks(const BlockHooks& term, AttentionBlock block) {
  block.input = term.input;
  return block;
}

Tensor add(const BlockHooks& term, const Tensor& scores, const AttentionBlock& block) {
  return term.encoding->adjust_scores(scores, for_hooks(term, block), term.context);
}

}  // namespace

Tensor add_to_scores(const ScoreTerm& term, const Tensor& scores, const AttentionBlock& block) {
  return std::visit([&](const auto& typed) { return add(typed, scores, block); }, term);
}

Tensor add_to_output(const ScoreTerm& term, const Tensor& output, const Tensor& probabilities,
                     const AttentionBlock& block) {
  if (const auto* hooks = std::get_if<BlockHooks>(&term)) {
    return hooks->encoding->adjust_output(output, probabilities, for_hooks(*hooks, block),
                                          hooks->context);
  }
  const auto* relative = std::get_if<RelativeValues>(&term);
  if (relative == nullptr) {
    return output;
  }
  const Tensor& vectors = relative->values.vectors;
  const Tensor by_row =
      probabilities.new_zeros({output.size(0), output.size(1), output.size(2), vectors.size(-2)})
          .scatter_add(3, rows_of(relative->values, block).expand_as(probabilities), probabilities);
  return output + by_row.matmul(vectors);
}

std::vector<Tensor*> tensors_of(std::vector<ScoreTerm>& terms) {
  std::vector<Tensor*> all;
  for (ScoreTerm& term : terms) {
    std::visit(
        Overloaded{[&](KeyDecay& t) { all.push_back(&t.sums); },
                   [&](KeyBias& t) { all.push_back(&t.vectors); },
                   [&](RelativeKeys& t) { all.insert(all.end(), {&t.keys.vectors, &t.offset}); },
                   [&](RelativeQueries& t) { all.push_back(&t.queries.vectors); },
                   [&](RelativeValues& t) { all.push_back(&t.values.vectors); },
                   [&](CountedKeys& t) { all.push_back(&t.table); },
                   [&](BlockHooks& t) { all.push_back(&t.input); }},
        term);
  }
  return all;
}

}  // namespace posweep
