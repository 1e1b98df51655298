#include "trainer/evaluation/prefix_shuffle.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "trainer/evaluation/perplexity.h"

namespace posweep {
namespace {

constexpr std::array kVariants = {"intact", "prefix", "prefix_keep_last"};
constexpr std::int64_t kVariantCount = std::ssize(kVariants);
constexpr std::int64_t kShortestPrefix = 5;

/// Fisher and Yates; std::shuffle differs between standard libraries.
void permute(std::span<std::int64_t> tokens, RandomKey key) {
  for (std::int64_t last = std::ssize(tokens) - 1; last > 0; --last) {
    std::swap(tokens[last], tokens[key.below(last + 1, last)]);
  }
}

void append_row(const Evaluation& evaluation, std::int64_t row, Batch& batch) {
  const std::int64_t draw = row / kVariantCount;
  const std::int64_t variant = row % kVariantCount;
  const RandomKey key = RandomKey().with("prefix shuffle").with(draw);
  const std::int64_t shortest = std::min(kShortestPrefix, batch.length);
  const std::int64_t prefix = shortest + key.with("prefix").below(batch.length - shortest + 1);
  Batch window =
      evaluation.dataset.evaluation_batch(evaluation.split, evaluation.disjoint_windows(),
                                          key.with("window").below(evaluation.whole_windows()), 1);
  const std::array<std::int64_t, kVariantCount> permuted = {0, prefix, prefix - 1};
  permute(std::span(window.inputs).first(permuted.at(variant)), key.with("order"));

  batch.inputs.insert(batch.inputs.end(), window.inputs.begin(), window.inputs.end());
  batch.targets.resize(batch.inputs.size(), kIgnoredTarget);
  batch.targets[(batch.rows * batch.length) + prefix - 1] = window.targets[prefix - 1];
  batch.subsets.resize(batch.inputs.size(), static_cast<std::int32_t>(variant));
  batch.sample_ids.push_back(draw);
  batch.end_of_text = window.end_of_text;
  ++batch.rows;
}

}  // namespace

Rows shuffled_prefixes(const Evaluation& evaluation) {
  const bool possible = evaluation.model_takes_length() && evaluation.whole_windows() > 0;
  return {.count = possible ? kVariantCount * evaluation.options.shuffle_draws : 0,
          .length = evaluation.length,
          .make =
              [evaluation](std::int64_t first, std::int64_t count) {
                Batch batch{.length = evaluation.length};
                for (std::int64_t row = first; row < first + count; ++row) {
                  append_row(evaluation, row, batch);
                }
                return batch;
              },
          .subsets = kVariantCount};
}

std::vector<Metric> shuffle_losses(const Evaluation& evaluation) {
  const Scores scores = score(evaluation.replicas, shuffled_prefixes(evaluation), evaluation.group,
                              evaluation.journal);
  const std::string protocol =
      fmt::format("{} draws={}",
                  protocol_of(evaluation.replicas.spec().train, evaluation.dataset,
                              evaluation.split, evaluation.disjoint_windows()),
                  evaluation.options.shuffle_draws);
  std::vector<Metric> metrics;
  for (std::int64_t variant = 0; variant < kVariantCount; ++variant) {
    const LossSum& sum = scores.by_subset[variant];
    metrics.push_back(evaluation.row(protocol, "shuffle_loss", kVariants.at(variant),
                                     sum.targets > 0 ? sum.mean() : kNotApplicable));
  }
  return metrics;
}

}  // namespace posweep
