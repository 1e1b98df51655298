#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "support/metric.h"

namespace posweep {

/// What the verdicts rank by.
struct Measure {
  std::string metric = "loss";
  std::int64_t eval_len = 0;  // 0: the run's own length, or the mean over a task's sizes
  std::string subset;
  bool higher_is_better = false;

  /// In nats per token, so that tables can give perplexities.
  bool is_loss() const { return metric == "loss"; }
  /// The loss of results.csv.
  bool is_default() const { return is_loss() && eval_len == 0 && subset.empty(); }
  /// Times a value, lower is better.
  double sign() const { return higher_is_better ? -1 : 1; }
  /// " nats", or nothing.
  std::string unit() const { return is_loss() ? " nats" : ""; }
  /// " at length 512 on Github", or nothing.
  std::string scope() const;
  std::string name() const { return metric + scope(); }

  /// Its row among those of a run of this length and protocol.
  std::optional<Metric> find_in(std::span<const Metric> rows, std::int64_t own_length,
                                const std::string& own_protocol) const;
};

/// Whether a column or metric is named like a share of right answers: test_acc, exact_match, F1.
bool names_accuracy(const std::string& metric);

}  // namespace posweep
