#include "trainer/evaluation/perplexity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace posweep {

std::string protocol_of(const TrainOptions& train, const Dataset& dataset, Split split,
                        const WindowPlan& plan) {
  std::int64_t tokens = plan.max_tokens;
  if (dataset.is_cut_short(split)) {
    const std::int64_t targets = dataset.token_count(split) - 1;
    tokens = tokens > 0 ? std::min(tokens, targets) : targets;
  }
  return fmt::format(
      "{}windows={} tokens={}",
      train.objective == Objective::masked ? fmt::format("masked={} ", train.mask_rate) : "",
      plan.stride < plan.length ? fmt::format("sliding stride={}", plan.stride) : "disjoint",
      tokens > 0 ? std::to_string(tokens) : "all");
}

std::vector<Metric> perplexity_metrics(const Evaluation& evaluation) {
  const Dataset& dataset = evaluation.dataset;
  const TrainOptions& train = evaluation.replicas.spec().train;
  WindowPlan plan = evaluation.disjoint_windows();
  if (evaluation.options.stride > 0) {
    plan.stride = std::min(evaluation.options.stride, plan.length);
  }
  const std::string protocol = protocol_of(train, dataset, evaluation.split, plan);
  std::vector<Metric> metrics;
  const auto add = [&](const char* name, const std::string& subset, double value) {
    metrics.push_back(evaluation.row(protocol, name, subset, value));
  };
  if (!evaluation.model_takes_length()) {
    add("loss", "", kNotApplicable);
    return metrics;
  }
  const auto add_all = [&](LossSum sum, const std::string& subset, int subset_index) {
    // A NaN loss means divergence. Report infinity, since NaN stands for "not applicable".
    sum.loss = std::isnan(sum.loss) ? std::numeric_limits<double>::infinity() : sum.loss;
    add("loss", subset, sum.mean());
    add("perplexity", subset, std::exp(sum.mean()));
    // A masked loss is that of a few tokens given the rest, not that of the text.
    const TextSize text = train.objective == Objective::masked
                              ? TextSize()
                              : dataset.text_size(evaluation.split, plan.max_tokens, subset_index);
    if (text.words > 0) {
      add("word_perplexity", subset, std::exp(sum.loss / static_cast<double>(text.words)));
    }
    if (text.bytes > 0) {
      add("bits_per_byte", subset, sum.loss / std::numbers::ln2 / static_cast<double>(text.bytes));
    }
    add("scored_tokens", subset, sum.targets);
  };
  const Scores scores = score_split(evaluation.replicas, dataset, evaluation.split, plan,
                                    evaluation.group, evaluation.journal);
  add_all(scores.all, "", -1);
  const std::vector<std::string> subsets = dataset.subset_names();
  for (int subset = 0; subset < std::ssize(subsets); ++subset) {
    if (scores.by_subset[subset].targets > 0) {
      add_all(scores.by_subset[subset], subsets[subset], subset);
    }
  }
  return metrics;
}

std::vector<Metric> position_losses(const Evaluation& evaluation) {
  const WindowPlan plan = evaluation.disjoint_windows();
  std::vector<LossSum> by_position(plan.length);
  if (evaluation.model_takes_length()) {
    by_position = score_split(evaluation.replicas, evaluation.dataset, evaluation.split, plan,
                              evaluation.group, evaluation.journal)
                      .by_position;
  }
  const std::int64_t segments = std::min(evaluation.options.position_segments, plan.length);
  const std::string protocol =
      protocol_of(evaluation.replicas.spec().train, evaluation.dataset, evaluation.split, plan);
  std::vector<Metric> metrics;
  for (std::int64_t index = 0; index < segments; ++index) {
    const IndexRange segment = IndexRange{0, plan.length}.part(index, segments);
    LossSum sum;
    for (std::int64_t position = segment.first; position < segment.end(); ++position) {
      sum += by_position[position];
    }
    metrics.push_back(evaluation.row(protocol, "position_loss", std::to_string(segment.first),
                                     sum.targets > 0 ? sum.mean() : kNotApplicable));
  }
  return metrics;
}

}  // namespace posweep
