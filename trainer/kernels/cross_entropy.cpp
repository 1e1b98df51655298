#include "trainer/kernels/cross_entropy.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "datasets/dataset.h"
#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/rows.h"
#include "trainer/kernels/gpu/operations.h"
#include "trainer/kernels/limits.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

/// Some rows of the problem, and of its results.
struct Chunk {
  at::Tensor hidden;
  at::Tensor targets;
  TokenScores scores;
};

/// The twin of gpu::cross_entropy.
void softmax_plainly(at::Tensor logits, std::int64_t words, const Chunk& chunk,
                     at::Tensor& d_logits) {
  logits.slice(1, words).fill_(-std::numeric_limits<double>::infinity());
  logits = logits.log_softmax(1);
  const at::Tensor columns = chunk.targets.unsqueeze(1);
  const at::Tensor chosen = logits.gather(1, columns);
  chunk.scores.losses.copy_(chosen.neg().squeeze(1));
  if (d_logits.defined()) {
    // The probabilities, less 1 at the target: subtracted before they are rounded.
    at::exp_out(d_logits, logits).scatter_(1, columns, chosen.expm1().to(d_logits.scalar_type()));
  }
}

/// `weight` may be padded beyond the vocabulary's `words`. Logits are never rounded to bf16.
void score_whole_rows(Compute compute, Chunk& chunk, const at::Tensor& weight, std::int64_t words,
                      const at::Tensor& d_weight) {
  const at::Tensor hidden = compute.for_product(chunk.hidden);
  at::Tensor logits = chunk.scores.losses.new_empty({hidden.size(0), weight.size(0)});
  multiply_into(logits, hidden, weight.t());
  if (chunk.scores.best.defined()) {
    chunk.scores.best.copy_(logits.narrow(1, 0, words).argmax(1));
  }
  at::Tensor d_logits = d_weight.defined() ? hidden.new_empty(logits.sizes()) : at::Tensor();
  if (const gpu::Kernels* own = compute.own_kernels()) {
    gpu::cross_entropy(*own, logits, words, chunk.targets, chunk.scores.losses, d_logits);
  } else {
    softmax_plainly(std::move(logits), words, chunk, d_logits);
  }
  if (d_weight.defined()) {
    multiply_into(chunk.scores.gradient, d_logits, weight);
    multiply_into(d_weight, d_logits.narrow(1, 0, words).t(), hidden, /*add=*/true);
  }
}

/// The logits of a chunk in tiles of the vocabulary. Each tile is exponentiated about its own peaks
/// while it is in the cache, so main memory sees it once on the way out and once on the way back.
class TiledSoftmax {
 public:
  TiledSoftmax(Chunk& chunk, const at::Tensor& weight, std::int64_t tile_width)
      : chunk_(chunk),
        rows_(chunk.hidden.size(0)),
        tile_width_(tile_width),
        targets_(chunk.targets.const_data_ptr<std::int64_t>()),
        weights_(weight.split(tile_width)),
        peaks_(weight.new_empty({std::ssize(weights_), rows_})),
        totals_(weight.new_empty(peaks_.sizes())) {}

  void score() {
    float* losses = floats(chunk_.scores.losses);
    for (std::int64_t index = 0; index < std::ssize(weights_); ++index) {
      const at::Tensor tile = peaks_.new_empty({rows_, weights_[index].size(0)});
      multiply_into(tile, chunk_.hidden, weights_[index].t());
      for_targets_in(index, tile, [&](std::int64_t row, float& logit) { losses[row] = -logit; });
      if (chunk_.scores.best.defined()) {
        keep_best(index, tile);
      }
      for_row_ranges(rows_, [&](std::int64_t /*part*/, IndexRange range) {
        const std::int64_t at = (index * rows_) + range.first;
        cpu::row_kernels().exponentiate({range.count, tile.size(1)},
                                        floats(tile, range.first * tile.size(1)),
                                        floats(peaks_, at), floats(totals_, at));
      });
      if (chunk_.scores.gradient.defined()) {
        tiles_.push_back(tile);
      }
    }
    const at::Tensor peak = peaks_.amax(0);
    const at::Tensor weights = (peaks_ - peak).exp_();
    const at::Tensor sum = (weights * totals_).sum(0);
    shares_ = weights.div_(sum);
    chunk_.scores.losses.add_(peak).add_(sum.log());
  }

  void backpropagate(const at::Tensor& d_weight) {
    const Tensors d_weights = d_weight.split(tile_width_);
    for (std::int64_t index = std::ssize(tiles_) - 1; index >= 0; --index) {
      const at::Tensor tile = std::move(tiles_[index]);
      for_row_ranges(rows_, [&](std::int64_t /*part*/, IndexRange range) {
        cpu::row_kernels().scale_rows({range.count, tile.size(1)},
                                      floats(shares_, (index * rows_) + range.first),
                                      floats(tile, range.first * tile.size(1)));
      });
      for_targets_in(index, tile,
                     [](std::int64_t /*row*/, float& probability) { probability -= 1; });
      multiply_into(chunk_.scores.gradient, tile, weights_[index], index + 1 < std::ssize(tiles_));
      multiply_into(d_weights[index], tile.t(), chunk_.hidden, /*add=*/true);
    }
  }

 private:
  template <typename Visit>
  void for_targets_in(std::int64_t index, const at::Tensor& tile, const Visit& visit) const {
    float* values = floats(tile);
    const std::int64_t width = tile.size(1);
    for (std::int64_t row = 0; row < rows_; ++row) {
      const std::int64_t column = targets_[row] - (index * tile_width_);
      if (column >= 0 && column < width) {
        visit(row, values[(row * width) + column]);
      }
    }
  }

  void keep_best(std::int64_t index, const at::Tensor& tile) {
    const auto [logits, columns] = tile.max(1);
    const at::Tensor& best = chunk_.scores.best;
    best.copy_(index == 0 ? columns
                          : at::where(logits > best_logits_, columns + index * tile_width_, best));
    best_logits_ = index == 0 ? logits : logits.maximum(best_logits_);
  }

  Chunk& chunk_;
  std::int64_t rows_;
  std::int64_t tile_width_;
  const std::int64_t* targets_;
  Tensors weights_;
  Tensors tiles_;
  at::Tensor peaks_;   // [tiles, rows]
  at::Tensor totals_;  // [tiles, rows]
  at::Tensor shares_;  // [tiles, rows]: what turns a tile's values into probabilities
  at::Tensor best_logits_;
};

TokenScores score_in_chunks(Compute compute, const at::Tensor& hidden, const at::Tensor& parameter,
                            const at::Tensor& targets, HeadOutput wanted) {
  const bool tiled = compute.uses_cpu_kernels(hidden);
  const at::Tensor d_weight =
      wanted == HeadOutput::gradients ? gradient_buffer(parameter) : at::Tensor();
  const std::int64_t words = parameter.size(0);
  at::Tensor weight = compute.for_product(parameter.detach());
  if (const std::int64_t padding = logit_columns(words, !hidden.is_cpu()) - words; padding > 0) {
    weight = at::constant_pad_nd(weight, {0, 0, 0, padding});
  }
  const std::int64_t rows = hidden.size(0);
  TokenScores all{hidden.new_empty({rows}),
                  wanted == HeadOutput::best ? targets.new_empty({rows}) : at::Tensor(),
                  d_weight.defined() ? hidden.new_empty(hidden.sizes()) : at::Tensor()};
  const std::int64_t chunks = divide_up(rows, logit_rows_per_chunk(words, !hidden.is_cpu()));
  for (std::int64_t index = 0; index < chunks; ++index) {
    const IndexRange range = IndexRange{0, rows}.part(index, chunks);
    const auto cut = [&](const at::Tensor& x) {
      return x.defined() ? x.narrow(0, range.first, range.count) : x;
    };
    Chunk chunk{cut(hidden), cut(targets), {cut(all.losses), cut(all.best), cut(all.gradient)}};
    if (!tiled) {
      score_whole_rows(compute, chunk, weight, words, d_weight);
      continue;
    }
    TiledSoftmax softmax(chunk, weight, 512 * free_threads());
    softmax.score();
    if (d_weight.defined()) {
      softmax.backpropagate(d_weight);
    }
  }
  return all;
}

}  // namespace

TokenScores cross_entropy(Compute compute, const at::Tensor& hidden, const at::Tensor& weight,
                          const at::Tensor& targets, HeadOutput wanted) {
  const c10::NoGradGuard no_graph;
  const at::Tensor counted = targets.ne(kIgnoredTarget).nonzero().squeeze(1);
  const at::Tensor kept = targets.index_select(0, counted);
  TORCH_CHECK(!kept.lt(0).logical_or_(kept.ge(weight.size(0))).any().item<bool>(),
              "a target lies outside the vocabulary");
  const at::Tensor columns = upload(kept, hidden.device());
  if (counted.size(0) == targets.size(0)) {
    return score_in_chunks(compute, hidden.detach().contiguous(), weight, columns, wanted);
  }
  const at::Tensor rows = upload(counted, hidden.device());
  TokenScores scores =
      score_in_chunks(compute, hidden.index_select(0, rows), weight, columns, wanted);
  for (at::Tensor* result : {&scores.losses, &scores.best, &scores.gradient}) {
    if (result->defined()) {
      std::vector<std::int64_t> shape = result->sizes().vec();
      shape[0] = targets.size(0);
      *result = result->new_zeros(shape).index_copy_(0, rows, *result);
    }
  }
  return scores;
}

}  // namespace posweep
