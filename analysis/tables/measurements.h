#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// Loss by training tokens.
using Curve = std::map<double, double>;

struct RunMeasurements {
  Curve valid;
  /// The most tokens on which a point of `valid` was scored, or 0 for no limit.
  std::int64_t valid_limit = 0;
  Curve train;  // means over kTrainParts equal parts of the run, each at its last step
  std::vector<Metric> metrics;               // of each metric's last step
  std::map<std::string, Curve> by_distance;  // "attention", and "bias_H" for some heads
  std::string sample;
};

/// A cell's settings by dotted key, such as model.width and dataset.tokenizer.
using Settings = std::map<std::string, std::string>;

inline constexpr std::size_t kTrainParts = 40;

/// What a sweep's folder holds beside results.csv. A file that is missing reads as empty.
class Measurements {
 public:
  Measurements() = default;
  Measurements(const std::filesystem::path& folder, const Results& results);
  /// For a sweep that has not run yet, and so has only settings. They are keyed by Run::cell_id.
  explicit Measurements(std::map<std::string, Settings> settings)
      : settings_(std::move(settings)) {}

  const RunMeasurements& of(const Run& run) const;
  /// The run's settings, which are empty if they are not known.
  const Settings& settings_of(const Run& run) const;
  /// A copy of `results` that ranks by `measure`.
  Results rescore(const Results& results, const Measure& measure) const;
  /// "metric loss", "eval_len 512" and so on: what a Measure could choose.
  std::vector<std::string> names() const;
  /// Whether higher is better for this metric, if metrics.csv says so.
  std::optional<bool> stored_direction(const std::string& metric) const;
  /// Sentences on what was left out, and why.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// The final validation loss minus the training loss of the last part, over a cell's seeds.
  double train_validation_gap(const Cell& cell) const;

 private:
  void read_curves(const std::filesystem::path& file, const Results& results);
  void read_metrics(const std::filesystem::path& file);

  std::unordered_map<std::string, RunMeasurements> runs_;
  std::map<std::string, Settings> settings_;
  std::map<std::string, std::set<std::string>> directions_;  // each metric's higher_is_better cells
  std::vector<std::string> warnings_;
};

}  // namespace posweep::analysis
