#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/exp.h>
#include <c10/core/GradMode.h>

#include <limits>
#include <span>

#include "datasets/dataset.h"
#include "support/index_range.h"
#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/kernels.h"
#include "trainer/kernels/limits.h"
#include "trainer/kernels/product.h"

namespace posweep {

void Kernels::softmax(at::Tensor logits, const Chunk& chunk, at::Tensor d_logits) const {
  logits.slice(1, chunk.vocabulary).fill_(-std::numeric_limits<double>::infinity());
  logits = logits.log_softmax(1);
  const at::Tensor columns = chunk.targets.unsqueeze(1);
  const at::Tensor chosen = logits.gather(1, columns);
  chunk.scores.losses.copy_(chosen.neg().squeeze(1));
  if (d_logits.defined()) {
    // The probabilities, less 1 at the target: subtracted before they are rounded.
    at::exp_out(d_logits, logits).scatter_(1, columns, chosen.expm1().to(d_logits.scalar_type()));
  }
}

/// Logits are never rounded to bf16.
void Kernels::score(const Chunk& chunk) const {
  const at::Tensor hidden = for_product(chunk.hidden);
  at::Tensor logits = chunk.scores.losses.new_empty({hidden.size(0), chunk.weight.size(0)});
  multiply_into(logits, hidden, chunk.weight.t());
  if (chunk.scores.best.defined()) {
    chunk.scores.best.copy_(logits.narrow(1, 0, chunk.vocabulary).argmax(1));
  }
  const bool backward = chunk.d_weight.defined();
  const at::Tensor d_logits = backward ? hidden.new_empty(logits.sizes()) : at::Tensor();
  softmax(std::move(logits), chunk, d_logits);
  if (backward) {
    multiply_into(chunk.scores.gradient, d_logits, chunk.weight);
    // A GPU's product is several times slower unless its columns are a multiple of 8.
    const std::int64_t aligned = hidden.is_cpu() ? chunk.vocabulary : chunk.vocabulary / 8 * 8;
    for (const auto& [first, end] : {std::pair{0L, aligned}, {aligned, chunk.vocabulary}}) {
      if (first < end) {
        multiply_into(chunk.d_weight.slice(0, first, end), d_logits.slice(1, first, end).t(),
                      hidden, /*add=*/true);
      }
    }
  }
}

TokenScores Kernels::score_in_chunks(const at::Tensor& hidden, const at::Tensor& parameter,
                                     const at::Tensor& targets, HeadOutput wanted) const {
  const at::Tensor d_weight =
      wanted == HeadOutput::gradients ? gradient_buffer(parameter) : at::Tensor();
  const std::int64_t vocabulary = parameter.size(0);
  at::Tensor weight = for_product(parameter.detach());
  if (const std::int64_t padding = logit_columns(vocabulary, !hidden.is_cpu()) - vocabulary;
      padding > 0) {
    weight = at::constant_pad_nd(weight, {0, 0, 0, padding});
  }
  const std::int64_t rows = hidden.size(0);
  TokenScores all{hidden.new_empty({rows}),
                  wanted == HeadOutput::best ? targets.new_empty({rows}) : at::Tensor(),
                  d_weight.defined() ? hidden.new_empty(hidden.sizes()) : at::Tensor()};
  const std::int64_t chunks = divide_up(rows, logit_rows_per_chunk(vocabulary, !hidden.is_cpu()));
  for (std::int64_t index = 0; index < chunks; ++index) {
    const IndexRange range = IndexRange{0, rows}.part(index, chunks);
    const auto cut = [&](const at::Tensor& x) {
      return x.defined() ? x.narrow(0, range.first, range.count) : x;
    };
    const TokenScores results{cut(all.losses), cut(all.best), cut(all.gradient)};
    score({cut(hidden), cut(targets), weight, vocabulary, results, d_weight});
  }
  return all;
}

std::int64_t check_targets(const at::Tensor& targets, std::int64_t vocabulary_size) {
  const at::Tensor dense = targets.contiguous();
  std::int64_t counted = 0;
  for (const std::int64_t target : std::span(dense.const_data_ptr<std::int64_t>(), dense.numel())) {
    TORCH_CHECK(target == kIgnoredTarget || (target >= 0 && target < vocabulary_size),
                "a target lies outside the vocabulary");
    counted += target == kIgnoredTarget ? 0 : 1;
  }
  return counted;
}

TokenScores Kernels::cross_entropy(const at::Tensor& hidden, const at::Tensor& weight,
                                   const at::Tensor& targets, HeadOutput wanted) const {
  const c10::NoGradGuard no_graph;
  if (!targets.is_cpu()) {
    // A row of zeros adds nothing to the weight's gradient.
    const at::Tensor ignored = targets.eq(kIgnoredTarget).unsqueeze(1);
    TokenScores scores =
        score_in_chunks(hidden.masked_fill(ignored, 0), weight, targets.clamp_min(0), wanted);
    scores.losses.masked_fill_(ignored.squeeze(1), 0);
    if (scores.gradient.defined()) {
      scores.gradient.masked_fill_(ignored, 0);
    }
    return scores;
  }
  if (check_targets(targets, weight.size(0)) == targets.size(0)) {
    return score_in_chunks(hidden.detach().contiguous(), weight,
                           upload(targets.contiguous(), hidden.device()), wanted);
  }
  const at::Tensor counted = targets.ne(kIgnoredTarget).nonzero().squeeze(1);
  const at::Tensor columns = upload(targets.index_select(0, counted), hidden.device());
  const at::Tensor rows = upload(counted, hidden.device());
  TokenScores scores = score_in_chunks(hidden.index_select(0, rows), weight, columns, wanted);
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
