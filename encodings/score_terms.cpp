#include "encodings/score_terms.h"

#include <ATen/ops/baddbmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linalg_solve_triangular.h>
#include <ATen/ops/log_sigmoid.h>

#include <algorithm>
#include <limits>

#include "encodings/blocks.h"

namespace posweep {
namespace {

using at::Tensor;

/// Slices the last dimension from the window's 2T relative positions to the block's Q + K.
Tensor of_block(const Tensor& by_distance, const AttentionBlock& block) {
  const std::int64_t queries = block.queries.size(2);
  return by_distance.narrow(-1, (by_distance.size(-1) / 2) - block.first_query - queries,
                            queries + block.keys.size(2));
}

/// int64 [Q, K]: the row of `relative.vectors` that each (query, key) pair uses.
Tensor rows_of(const RelativeVectors& relative, const AttentionBlock& block) {
  // unfold() gives each query its K distances. They descend, so the last query comes first.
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

/// Multiplies each query by all R vectors, [B, H, Q, R], then picks the product for each key.
Tensor add(const RelativeKeys& term, const Tensor& scores, const AttentionBlock& block) {
  const bool by_rows = term.keys.rows.defined();
  const Tensor keys = by_rows ? term.keys.vectors.mT() : of_block(term.keys.vectors.mT(), block);
  const Tensor by_row = term.offset.defined()
                            ? ((block.queries + term.offset.unsqueeze(1)) * term.scale).matmul(keys)
                            : block.queries.matmul(keys).mul(term.scale);
  return scores + (by_rows ? by_row.gather(3, rows_of(term.keys, block).expand_as(scores))
                           : relative_shift(by_row));
}

Tensor add(const RelativeQueries& term, const Tensor& scores, const AttentionBlock& block) {
  // Keys outside [first, end) are so far from every query that they use only the last or first row.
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
  const Tensor counts = gates.flip(3).cumsum(3).flip(3).clamp_max(largest);
  // Clamped again since a diverged run has NaN here, which must not become an index.
  const Tensor below = counts.detach().to(at::kLong).clamp_(0, largest - 1);
  const Tensor by_row = block.queries.matmul(term.table.t());
  return (scores + by_row.gather(3, below))
      .addcmul(by_row.diff(1, 3).gather(3, below), counts - below);
}

/// [..., 2T] to [..., Q, K]
Tensor by_pair(const Tensor& by_distance, const AttentionBlock& block) {
  const Tensor row = of_block(by_distance, block).unsqueeze(-2);
  std::vector<std::int64_t> shape = row.sizes().vec();
  shape.end()[-2] = block.queries.size(2);
  return relative_shift(row.expand(shape));
}

/// [B, inputs, Q, K] to [B, H, Q, K]
Tensor apply(const Perceptron& network, const Tensor& inputs, double leak) {
  const auto for_each_row = [&](const Tensor& x) { return x.expand({inputs.size(0), -1, -1}); };
  Tensor hidden = at::baddbmm(network.hidden_bias.unsqueeze(1), for_each_row(network.hidden_weight),
                              inputs.flatten(2));
  return for_each_row(network.output_weight)
      .bmm(leak == 0 ? hidden.relu_() : at::leaky_relu_(hidden, leak))
      .unflatten(2, inputs.sizes().slice(2));
}

Tensor add(const DistanceNetwork& term, const Tensor& scores, const AttentionBlock& block) {
  const Tensor factors = term.by_query.narrow(1, block.first_query, block.queries.size(2));
  const Tensor inputs = by_pair(term.by_distance, block) * factors.unsqueeze(2);
  return scores + apply(term.network, inputs.unsqueeze(1), 0);
}

Tensor add(const ScoreNetwork& term, const Tensor& scores, const AttentionBlock& block) {
  return correct_scores(term.network, scores, by_pair(term.bias, block));
}

/// Replaces q . k in the scores by PaTH's product. The queries pass backward through the
/// reflections, one chunk of keys at a time.
Tensor add(const Reflections& term, const Tensor& scores, const AttentionBlock& block) {
  constexpr std::int64_t kChunk = 64;
  const std::int64_t keys = block.keys.size(2);
  std::vector<Tensor> products((keys + kChunk - 1) / kChunk);
  Tensor rows = block.queries;
  for (std::int64_t chunk = std::ssize(products) - 1; chunk >= 0; --chunk) {
    const auto cut = [&](const Tensor& x, std::int64_t along = 2) {
      return x.slice(along, chunk * kChunk, std::min(keys, (chunk + 1) * kChunk));
    };
    const Reflected reflected = reflect(rows, cut(block.distances, 1).lt(0), cut(block.keys),
                                        {cut(term.vectors), cut(term.strengths)});
    products[chunk] = reflected.products;
    rows = reflected.rows;
  }
  return scores.add(at::cat(products, 3) - block.queries.matmul(block.keys.mT()), block.scale);
}

Tensor add(const StickBreaking& /*term*/, const Tensor& scores, const AttentionBlock& /*block*/) {
  return scores;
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

Tensor weights_of(const std::vector<ScoreTerm>& terms, const Tensor& scores, const Tensor& sinks,
                  const AttentionBlock& block) {
  if (const auto* sticks = find_term<StickBreaking>(terms)) {
    const Tensor seen =
        sticks->attend_current
            ? scores
            : scores.masked_fill(block.distances.eq(0), -std::numeric_limits<double>::infinity());
    // ln weight[j] = score[j] + the sum of ln(1 - sigmoid(score[t])) from t = j on.
    return (seen + at::log_sigmoid(-seen).flip(3).cumsum(3).flip(3)).exp();
  }
  if (!sinks.defined()) {
    return scores.softmax(3);
  }
  const Tensor column = sinks.view({-1, 1, 1}).expand({scores.size(0), -1, scores.size(2), 1});
  return at::cat({scores, column}, 3).softmax(3).narrow(3, 0, scores.size(3));
}

Tensor correct_scores(const Perceptron& network, const Tensor& scores, const Tensor& bias) {
  return scores + bias + apply(network, at::cat({scores, bias.expand_as(scores)}, 1), kLeak);
}

/// With the rows w[t] in U and G = diag(b) U, a product of reflections is
/// I - U' (I + the strictly lower part of G U')^-1 G: the UT transform.
Reflected reflect(const Tensor& rows, const Tensor& later, const Tensor& keys,
                  const Reflections& chunk) {
  const Tensor weighted = chunk.vectors * chunk.strengths.unsqueeze(-1);
  const Tensor amounts = at::linalg_solve_triangular(
      weighted.matmul(chunk.vectors.mT()), rows.matmul(chunk.vectors.mT()).masked_fill(later, 0),
      /*upper=*/false, /*left=*/false, /*unitriangular=*/true);
  return {rows.matmul(keys.mT()) - amounts.matmul(weighted.matmul(keys.mT()).tril(-1)),
          rows - amounts.matmul(weighted)};
}

std::vector<Tensor*> tensors_of(std::vector<ScoreTerm>& terms) {
  std::vector<Tensor*> all;
  const auto add_network = [&](Perceptron& network) {
    all.insert(all.end(), {&network.hidden_weight, &network.hidden_bias, &network.output_weight});
  };
  for (ScoreTerm& term : terms) {
    std::visit(
        Overloaded{[&](KeyDecay& t) { all.push_back(&t.sums); },
                   [&](KeyBias& t) { all.push_back(&t.vectors); },
                   [&](RelativeKeys& t) { all.insert(all.end(), {&t.keys.vectors, &t.offset}); },
                   [&](RelativeQueries& t) { all.push_back(&t.queries.vectors); },
                   [&](RelativeValues& t) { all.push_back(&t.values.vectors); },
                   [&](CountedKeys& t) { all.push_back(&t.table); },
                   [&](DistanceNetwork& t) {
                     add_network(t.network);
                     all.insert(all.end(), {&t.by_distance, &t.by_query});
                   },
                   [&](ScoreNetwork& t) {
                     add_network(t.network);
                     all.push_back(&t.bias);
                   },
                   [&](Reflections& t) { all.insert(all.end(), {&t.vectors, &t.strengths}); },
                   [](StickBreaking& /*t*/) {}, [&](BlockHooks& t) { all.push_back(&t.input); }},
        term);
  }
  return all;
}

}  // namespace posweep
