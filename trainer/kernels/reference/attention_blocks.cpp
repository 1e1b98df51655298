#include "trainer/kernels/reference/attention_blocks.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <limits>

#include "encodings/score_terms.h"
#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/limits.h"

namespace posweep {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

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

/// Attention a block of queries at a time, each recomputed in the backward pass. Its `inputs` are
/// queries, keys, values, the bias by distance, the sinks, and the terms' tensors.
class Blocks {
 public:
  Blocks(const Kernels& kernels, AttentionProblem problem, BiasedAttention fused)
      : kernels_(&kernels),
        problem_(std::move(problem)),
        fused_(std::move(fused)),
        length_(problem_.qkv.size(1)),
        size_(block_size(problem_.qkv)) {}

  at::Tensor attend() {
    Tensors inputs = problem_.unpacked();
    inputs.insert(inputs.end(), {table_by_distance(), problem_.sinks});
    for (const at::Tensor* tensor : tensors_of(problem_.terms)) {
      inputs.push_back(*tensor);
    }
    // A GPU's micro-batch is planned for one block of scores at a time, not for one per layer.
    const std::int64_t count = divide_up(length_, size_);
    if (count == 1 && (problem_.qkv.is_cpu() || only_table())) {
      return one(inputs, 0);
    }
    // Both passes take the last and largest block first, so that each fits in the memory that the
    // one before has freed. Growing blocks would leave holes that add up to T x T scores.
    Tensors outputs(count);
    for (std::int64_t index = count - 1; index >= 0; --index) {
      const c10::NoGradGuard no_graph;
      outputs[index] = one(parts_of(inputs, index * size_), index * size_);
    }
    return with_gradient(at::cat(outputs, 2), inputs, [*this, inputs](const at::Tensor& gradient) {
      return backward(inputs, gradient);
    });
  }

 private:
  /// Whether a fused kernel takes each block, with no bias but the table by distance.
  bool only_table() const { return fused_ && problem_.terms.empty(); }

  std::int64_t block_size(const at::Tensor& qkv) const {
    if (problem_.block_size > 0) {
      return problem_.block_size;
    }
    if (!qkv.is_cpu()) {
      return only_table() ? kQueriesPerFusedBlock : kQueriesPerGpuBlock;
    }
    const std::int64_t scores_per_query = qkv.size(0) * qkv.size(1) * qkv.size(3);
    return std::clamp<std::int64_t>(kScoresPerCpuBlock / scores_per_query / 16 * 16, 16,
                                    kQueriesPerFusedBlock);
  }

  /// The bias for distances 1 - T to T - 1, or undefined. A fused kernel takes the mask in it too.
  at::Tensor table_by_distance() const {
    if (!problem_.bias.defined()) {
      return {};
    }
    const at::Tensor table =
        problem_.bias.to(at::promote_types(problem_.qkv.scalar_type(), at::kFloat));
    return at::constant_pad_nd(table, {problem_.causal ? length_ - 1 : 0, 0},
                               only_table() ? kMasked : 0);
  }

  /// Views of what the block from query `first` on reads, in the inputs or in their gradients.
  Tensors parts_of(Tensors whole, std::int64_t first) const {
    const std::int64_t end = std::min(first + size_, length_);
    for (const int index : {0, 1, 2}) {
      if (at::Tensor& x = whole[index]; x.defined()) {
        x = index == 0 ? x.slice(2, first, end) : x.slice(2, 0, problem_.causal ? end : length_);
      }
    }
    return whole;
  }

  Tensors backward(const Tensors& inputs, const at::Tensor& gradient) const {
    Tensors sums;
    for (const at::Tensor& x : inputs) {
      sums.push_back(x.defined() && x.requires_grad()
                         ? at::zeros_like(x, at::promote_types(x.scalar_type(), at::kFloat))
                         : at::Tensor());
    }
    for (std::int64_t first = (length_ - 1) / size_ * size_; first >= 0; first -= size_) {
      Tensors parts;
      {
        const c10::AutoGradMode tracked(true);  // or the views would need no gradient
        parts = parts_of(inputs, first);
      }
      const Tensors found = gradients_of([&](const Tensors& leaves) { return one(leaves, first); },
                                         parts, gradient.slice(2, first, first + size_));
      const Tensors sum_views = parts_of(sums, first);
      for (std::size_t i = 0; i < found.size(); ++i) {
        if (found[i].defined()) {
          sum_views[i].add_(found[i]);
        }
      }
    }
    return sums;
  }

  /// The output [B, H, Q, D] of the block from query `first` on. `parts` is as parts_of() gives it.
  at::Tensor one(const Tensors& parts, std::int64_t first) const {
    const std::int64_t queries = parts[0].size(2);
    const std::int64_t keys = parts[1].size(2);
    const at::Tensor bias =
        parts[3].defined() ? block_bias(parts[3], first, queries, keys) : parts[3];
    if (only_table()) {
      return fused_(parts, bias);
    }
    const auto counting = parts[0].options().dtype(at::kLong);
    const at::Tensor positions = at::arange(first, first + queries, counting);
    const AttentionBlock block{.queries = fused_ ? parts[0] : at_least_float32(parts[0]),
                               .keys = fused_ ? parts[1] : at_least_float32(parts[1]),
                               .first_query = first,
                               .distances = positions.unsqueeze(1) - at::arange(keys, counting),
                               .scale = problem_.scale};
    std::vector<ScoreTerm> terms = problem_.terms;
    for (std::size_t index = 5; at::Tensor* tensor : tensors_of(terms)) {
      *tensor = parts[index++];
    }
    // A fused kernel adds the products itself.
    at::Tensor scores = fused_
                            ? parts[0].new_zeros({}, at::kFloat)
                            : kernels_->block_product(block.queries, block.keys.mT(), block.scale);
    scores = bias.defined() ? scores + bias : scores;
    for (const ScoreTerm& term : terms) {
      scores = add_to_scores(term, scores, block);
    }
    scores = problem_.causal ? scores.masked_fill(block.distances.lt(0), kMasked) : scores;
    if (fused_) {  // The softmax ignores a row's offset, which would cost digits in bf16.
      return fused_(parts, scores - scores.detach().amax(3, /*keepdim=*/true));
    }
    if (problem_.spans.defined()) {
      const at::Tensor ends = problem_.spans.narrow(2, first, queries).unsqueeze(2).unsqueeze(4);
      const at::Tensor key = at::arange(keys, counting);
      scores = scores.masked_fill(key.lt(ends[0]).logical_or_(key.ge(ends[1])), kMasked);
    }
    const at::Tensor probabilities = kernels_->drop(
        weights_of(terms, scores, parts[4], block).contiguous(), problem_.dropout.from_row(first));
    at::Tensor output = kernels_->block_product(probabilities, parts[2], 1);
    for (const ScoreTerm& term : terms) {
      output = add_to_output(term, output, probabilities, block);
    }
    return output;
  }

  const Kernels* kernels_;
  AttentionProblem problem_;
  BiasedAttention fused_;
  std::int64_t length_;
  std::int64_t size_;  // queries
};

}  // namespace

at::Tensor attend_by_blocks(const Kernels& kernels, const AttentionProblem& problem,
                            BiasedAttention fused) {
  return Blocks(kernels, problem, std::move(fused)).attend().transpose(1, 2).flatten(2);
}

at::Tensor Kernels::attention(const AttentionProblem& problem) const {
  problem.check_shapes();
  const at::Tensor output = attend(problem);
  return problem.value_width == 0 ? output
                                  : output.unflatten(2, {problem.qkv.size(3), -1})
                                        .narrow(3, 0, problem.value_width)
                                        .flatten(2);
}

at::Tensor Kernels::attend(const AttentionProblem& problem) const {
  return attend_by_blocks(*this, problem);
}

at::Tensor Kernels::block_product(const at::Tensor& a, const at::Tensor& b, double scale) const {
  return (scale == 1 ? a : a.mul(scale)).matmul(at_least_float32(b));
}

}  // namespace posweep
