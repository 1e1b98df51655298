#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "support/metric.h"
#include "trainer/evaluation/options.h"
#include "trainer/evaluation/score.h"

namespace posweep {

/// The value of a metric that the model or the data cannot give.
inline constexpr double kNotApplicable = std::numeric_limits<double>::quiet_NaN();

/// A trained model, and what to measure it on. Every rank hands the same to a measurement, and
/// gets the same rows.
struct Evaluation {
  const Replicas& replicas;
  const Dataset& dataset;
  ProcessGroup group;
  const EvalOptions& options;
  Split split = Split::valid;
  std::int64_t length = replicas.spec().seq_len;  // of the windows
  ScoreJournal* journal = nullptr;

  bool model_takes_length() const {
    return length <= replicas.model().encoding().longest_input().value_or(length);
  }
  WindowPlan disjoint_windows() const { return {length, length, options.max_tokens}; }
  std::int64_t whole_windows() const {
    return covered_tokens(dataset, split, options.max_tokens) / length;
  }

  /// A row without its step.
  Metric row(std::string protocol, std::string metric, std::string subset, double value) const {
    return {
        0,    split_name(split), std::move(protocol), std::move(metric), length, std::move(subset),
        value};
  }
};

}  // namespace posweep
