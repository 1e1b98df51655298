#include "trainer/evaluation/perplexity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "trainer/evaluation/extrapolation.h"

namespace posweep {
namespace {

/// The size of the text behind the targets of a subset, or of all for -1. Empty where it is
/// unknown.
TextSize text_behind(const Evaluation& evaluation, bool long_context, int subset) {
  const StepSpec& spec = evaluation.replicas.spec();
  const auto first = [&](std::int64_t targets) {
    return evaluation.dataset.text_size(evaluation.split, targets, subset);
  };
  // A masked loss is that of a few tokens given the rest, not that of the text.
  if (spec.train.objective == Objective::masked) {
    return {};
  }
  const TextSize all = first(evaluation.options.max_tokens);
  if (!long_context) {
    return all;
  }
  // The targets are all but the split's first ones, unless documents or a wide stride leave gaps.
  const std::int64_t surplus = evaluation.length - spec.seq_len;
  if (spec.model.document_mask || (surplus > 0 && sliding_windows(evaluation).stride > surplus)) {
    return {};
  }
  const TextSize skipped = first(spec.seq_len);
  return {all.words - skipped.words, all.bytes - skipped.bytes};
}

std::vector<Metric> metrics_of(const Evaluation& evaluation, const std::string& protocol,
                               bool long_context, const Scores& scores) {
  std::vector<Metric> metrics;
  const auto add_all = [&](LossSum sum, const std::string& subset, int subset_index) {
    const auto add = [&](const char* name, double value) {
      metrics.push_back(evaluation.row(protocol, name, subset, value));
    };
    // A NaN loss means divergence. Report infinity, since NaN stands for "not applicable".
    sum.loss = std::isnan(sum.loss) ? std::numeric_limits<double>::infinity() : sum.loss;
    add("loss", sum.mean());
    add("perplexity", std::exp(sum.mean()));
    const TextSize text = text_behind(evaluation, long_context, subset_index);
    if (text.words > 0) {
      add("word_perplexity", std::exp(sum.loss / static_cast<double>(text.words)));
    }
    if (text.bytes > 0) {
      add("bits_per_byte", sum.loss / std::numbers::ln2 / static_cast<double>(text.bytes));
    }
    add("scored_tokens", sum.targets);
  };
  add_all(scores.all, "", -1);
  const std::vector<std::string> subsets = evaluation.dataset.subset_names();
  for (int subset = 0; subset < std::ssize(subsets); ++subset) {
    if (scores.by_subset[subset].targets > 0) {
      add_all(scores.by_subset[subset], subsets[subset], subset);
    }
  }
  return metrics;
}

}  // namespace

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
  const StepSpec& spec = evaluation.replicas.spec();
  const bool longer = evaluation.length > spec.seq_len;
  const bool slides = longer && evaluation.options.slide_longer;
  WindowPlan plan = slides ? sliding_windows(evaluation) : evaluation.disjoint_windows();
  if (evaluation.options.stride > 0) {
    plan.stride = std::min(evaluation.options.stride, plan.length);
  }
  std::string protocol = protocol_of(spec.train, evaluation.dataset, evaluation.split, plan);
  const std::int64_t context = longer ? longest_context(evaluation, plan) : 0;
  if (slides) {
    protocol += fmt::format(" {}{}", kLongContext, context);
  }
  // A text that fills at most half of the window would give the figure of a shorter one.
  const bool unused =
      context <= spec.seq_len ||
      2 * covered_tokens(evaluation.dataset, evaluation.split, plan.max_tokens) <= plan.length;
  if (!evaluation.model_takes_length() || (longer && unused)) {
    return {evaluation.row(protocol, "loss", "", kNotApplicable)};
  }
  return metrics_of(evaluation, protocol, slides,
                    slides ? score(evaluation.replicas, long_context_rows(evaluation),
                                   evaluation.group, evaluation.journal)
                           : score_split(evaluation.replicas, evaluation.dataset, evaluation.split,
                                         plan, evaluation.group, evaluation.journal));
}

std::vector<Metric> extrapolation_baseline(const Evaluation& evaluation) {
  const auto is_longer = [&](std::int64_t length) { return length > evaluation.length; };
  if (!evaluation.options.slide_longer ||
      std::ranges::none_of(evaluation.options.lengths, is_longer)) {
    return {};
  }
  const std::string protocol =
      fmt::format("{} {}{}",
                  protocol_of(evaluation.replicas.spec().train, evaluation.dataset,
                              evaluation.split, sliding_windows(evaluation)),
                  kLongContext, evaluation.length);
  const Scores scores = score(evaluation.replicas, long_context_rows(evaluation), evaluation.group,
                              evaluation.journal);
  return scores.all.targets > 0 ? metrics_of(evaluation, protocol, /*long_context=*/true, scores)
                                : std::vector<Metric>();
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
