#include "trainer/evaluation/perplexity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace posweep {

std::string protocol_of(const WindowPlan& plan) {
  return fmt::format(
      "windows={} tokens={}",
      plan.stride < plan.length ? fmt::format("sliding stride={}", plan.stride) : "disjoint",
      plan.max_tokens > 0 ? std::to_string(plan.max_tokens) : "all");
}

WindowPlan final_plan(const EvalOptions& eval, std::int64_t length) {
  return {length, eval.stride > 0 ? std::min(eval.stride, length) : length, eval.max_tokens};
}

std::vector<Metric> perplexity_metrics(const Replicas& replicas, const Dataset& dataset,
                                       Split split, const WindowPlan& plan, Team team) {
  std::vector<Metric> metrics;
  const auto add = [&](const char* name, const std::string& subset, double value) {
    metrics.push_back({0, split_name(split), protocol_of(plan), name, plan.length, subset, value});
  };
  if (plan.length > replicas.model().encoding().longest_input().value_or(plan.length)) {
    add("loss", "", std::numeric_limits<double>::quiet_NaN());
    return metrics;
  }
  const auto add_all = [&](const LossSum& sum, const std::string& subset, const TextSize& text) {
    add("loss", subset, sum.mean());
    add("perplexity", subset, std::exp(sum.mean()));
    if (text.words > 0) {
      add("word_perplexity", subset, std::exp(sum.loss / static_cast<double>(text.words)));
    }
    if (text.bytes > 0) {
      add("bits_per_byte", subset, sum.loss / std::numbers::ln2 / static_cast<double>(text.bytes));
    }
    add("scored_tokens", subset, sum.targets);
  };
  const Scores scores = score(replicas, windows_of(dataset, split, plan), team);
  add_all(scores.all, "", dataset.text_size(split, plan.max_tokens));
  const std::vector<std::string> subsets = dataset.subset_names();
  for (int subset = 0; subset < std::ssize(subsets); ++subset) {
    if (scores.by_subset[subset].targets > 0) {
      add_all(scores.by_subset[subset], subsets[subset],
              dataset.text_size(split, plan.max_tokens, subset));
    }
  }
  return metrics;
}

std::vector<Metric> final_metrics(const Replicas& replicas, const Dataset& dataset, Team team) {
  const RunSpec& spec = replicas.spec();
  std::vector<Metric> metrics;
  const auto measure = [&](Split split, std::int64_t length) {
    std::ranges::move(
        perplexity_metrics(replicas, dataset, split, final_plan(spec.eval, length), team),
        std::back_inserter(metrics));
  };
  std::vector lengths = {spec.seq_len};
  for (const std::int64_t length : spec.eval.lengths) {
    if (std::ranges::find(lengths, length) == lengths.end()) {
      lengths.push_back(length);
    }
  }
  for (const std::int64_t length : lengths) {
    measure(Split::valid, length);
  }
  if (spec.eval.test) {
    measure(Split::test, spec.seq_len);
  }
  return metrics;
}

}  // namespace posweep
