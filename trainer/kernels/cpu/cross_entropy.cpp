#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>

#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

/// Cross-entropy of a chunk of rows, with the logits split into tiles along the vocabulary. Each
/// tile becomes e^(logit - the row's maximum in that tile) while it is in cache. So it is written
/// to main memory once, and read once in the backward pass.
class TiledSoftmax {
 public:
  TiledSoftmax(const Kernels::Chunk& chunk, std::int64_t tile_width, at::ScalarType factors)
      : chunk_(chunk),
        factors_(factors),
        rows_(chunk.hidden.size(0)),
        tile_width_(tile_width),
        targets_(chunk.targets.const_data_ptr<std::int64_t>()),
        weights_(chunk.weight.split(tile_width)),
        peaks_(empty_floats({std::ssize(weights_), rows_})),
        totals_(empty_floats(peaks_.sizes())) {}

  void score() {
    float* losses = floats(chunk_.scores.losses);
    for (std::int64_t index = 0; index < std::ssize(weights_); ++index) {
      const at::Tensor tile = empty_floats({rows_, weights_[index].size(0)});
      multiply_into(tile, chunk_.hidden, weights_[index].t(), /*add=*/false, factors_);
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
    combine_tiles();
  }

  void backpropagate() {
    const Tensors d_weights = chunk_.d_weight.split(tile_width_);
    const at::Tensor& gradient = chunk_.scores.gradient;
    const at::Tensor share = empty_floats(gradient.sizes());
    for (std::int64_t index = std::ssize(tiles_) - 1; index >= 0; --index) {
      const at::Tensor tile = std::move(tiles_[index]);
      for_row_ranges(rows_, [&](std::int64_t /*part*/, IndexRange range) {
        cpu::row_kernels().scale_rows({range.count, tile.size(1)},
                                      floats(peaks_, (index * rows_) + range.first),
                                      floats(tile, range.first * tile.size(1)));
      });
      for_targets_in(index, tile,
                     [](std::int64_t /*row*/, float& probability) { probability -= 1; });
      // Each tile's product is computed separately and then added. Some BLAS libraries add term by
      // term to the running sum, which rounds away the many small probabilities.
      const bool first = index + 1 == std::ssize(tiles_);
      multiply_into(first ? gradient : share, tile, weights_[index], /*add=*/false, factors_);
      if (!first) {
        gradient.add_(share);
      }
      multiply_into(d_weights[index], tile.t(), chunk_.hidden, /*add=*/true, factors_);
    }
  }

 private:
  /// Completes the losses, and turns `peaks_` into what makes a tile's values probabilities.
  void combine_tiles() const {
    float* losses = floats(chunk_.scores.losses);
    float* peaks = floats(peaks_);
    const float* totals = floats(totals_);
    const std::int64_t count = peaks_.numel();
    for (std::int64_t row = 0; row < rows_; ++row) {
      float peak = peaks[row];
      for (std::int64_t at = row + rows_; at < count; at += rows_) {
        peak = std::max(peak, peaks[at]);
      }
      float sum = 0;
      for (std::int64_t at = row; at < count; at += rows_) {
        peaks[at] = peaks[at] == peak ? 1 : std::exp(peaks[at] - peak);
        sum += peaks[at] * totals[at];
      }
      for (std::int64_t at = row; at < count; at += rows_) {
        peaks[at] /= sum;
      }
      losses[row] = losses[row] + peak + std::log(sum);
    }
  }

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

  const Kernels::Chunk& chunk_;
  at::ScalarType factors_;
  std::int64_t rows_;
  std::int64_t tile_width_;
  const std::int64_t* targets_;
  Tensors weights_;
  Tensors tiles_;
  at::Tensor peaks_;   // [tiles, rows]
  at::Tensor totals_;  // [tiles, rows]
  at::Tensor best_logits_;
};

}  // namespace

void CpuKernels::score(const Chunk& chunk) const {
  TiledSoftmax softmax(chunk, 512 * free_threads(), narrow_type());
  softmax.score();
  if (chunk.d_weight.defined()) {
    softmax.backpropagate();
  }
}

}  // namespace posweep
