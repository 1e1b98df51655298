#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// A row of metrics.csv.
struct Measurement {
  std::int64_t step = 0;
  std::string split;
  std::string protocol;
  std::string metric;
  std::int64_t eval_len = 0;
  std::string subset;
  double value = 0;
};

/// Loss by training tokens.
using Curve = std::map<double, double>;

struct RunMeasurements {
  Curve valid;
  std::int64_t valid_limit = 0;  // on the tokens that its points were scored on; 0 for none
  Curve train;  // means over kTrainParts equal parts of the run, each at its last step
  std::vector<Measurement> metrics;  // of each metric's last step
  std::string sample;
};

inline constexpr std::size_t kTrainParts = 40;

/// What a sweep's folder holds beside results.csv. A file that is missing reads as empty.
class Measurements {
 public:
  Measurements() = default;
  Measurements(const std::filesystem::path& folder, const Results& results);

  const RunMeasurements& of(const Run& run) const;
  /// Sentences on what was left out, and why.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// The final validation loss minus the training loss of the last part, over a cell's seeds.
  double train_validation_gap(const Cell& cell) const;

 private:
  void read_curves(const std::filesystem::path& file, const Results& results);
  void read_metrics(const std::filesystem::path& file);

  std::unordered_map<std::string, RunMeasurements> runs_;
  std::vector<std::string> warnings_;
};

}  // namespace posweep::analysis
