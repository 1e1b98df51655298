#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "support/metric.h"

namespace posweep {

/// The quantity that the verdicts rank by. By default it is the final validation loss.
struct Measure {
  std::string metric = "loss";
  std::int64_t eval_len = 0;  // 0: the run's own length, or the mean over a task's sizes
  std::string subset;
  std::optional<bool> higher_is_better;  // This is unset until something tells.
  /// Whether to take a loss at the training length from the targets of the longer windows.
  bool prefers_long_context = false;
  /// The most tokens that a target of a longer window saw, or 0 where that is not known.
  std::int64_t longest_context = 0;

  /// A loss is in nats per token, so tables can show it as a perplexity.
  bool is_loss() const { return metric == "loss"; }
  /// Whether this is the column `loss` of results.csv, so that metrics.csv is not needed.
  bool is_default() const { return is_loss() && eval_len == 0 && subset.empty(); }
  /// Multiplying a value by this makes lower better.
  double sign() const { return higher_is_better.value_or(false) ? -1 : 1; }
  /// Unless the user gave the direction, takes the one that the table stores, or else the name's.
  void find_direction(std::optional<bool> stored);
  /// " nats", or nothing.
  std::string unit() const { return is_loss() ? " nats" : ""; }
  /// "512", or "512 (at most 70 used)" where documents or the text are much shorter than that.
  std::string window() const;
  /// " at length 512 on Github", or nothing.
  std::string scope() const;
  std::string name() const { return metric + scope(); }

  /// Picks this measure from one run's metrics, given the length and protocol of that run. An
  /// accuracy without `eval_len` is the mean over all problem sizes.
  std::optional<Metric> find_in(std::span<const Metric> rows, std::int64_t own_length,
                                const std::string& own_protocol) const;
};

/// The number after kLongContext in a protocol, or 0.
std::int64_t longest_context_in(const std::string& protocol);

}  // namespace posweep
