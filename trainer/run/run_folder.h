#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "support/config.h"
#include "support/metric.h"

namespace posweep {

enum class RunStatus : std::uint8_t {
  pending,
  running,
  stopped,
  done,
  diverged,
  failed,
  abandoned
};

const char* status_name(RunStatus status);
/// Whether the run has ended for good, but without a loss.
inline bool is_lost(RunStatus status) {
  return status == RunStatus::diverged || status == RunStatus::abandoned;
}

/// state.json: how far a run is, and its result once it has one.
struct RunState {
  RunStatus status = RunStatus::pending;
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t tokens = 0;     // trained on so far
  std::optional<double> loss;  // on validation; only where done
  std::string protocol;        // of that loss
  std::string evaluation_key;  // see evaluation_key() in run.h
  std::string curve_key;       // stands for what the curve's validation points were scored on
  std::string cause;           // why it diverged or failed
  double seconds = 0;          // in training and evaluation steps, over all restarts
  double core_seconds = 0;     // the same, times ranks and threads
  // The next three keys may be missing from a state.json of format 1.
  std::int64_t trunk_steps = 0;  // that another run trained
  std::string loss_key;          // see loss_key() in run.h
  std::string metrics_hash;      // of metrics.csv, where done
  double step_seconds = 0;       // what a timing run measured
  std::string damage;            // not stored: why the files cannot be trusted
};

std::string state_to_json(const RunState& state);
RunState state_from_json(const std::string& json, const std::string& source_name);

/// A row of a run's curve.csv.
struct CurvePoint {
  std::int64_t step = 0;  // optimizer steps done
  std::int64_t tokens = 0;
  std::string split;  // "train" or "valid"
  double loss = 0;
};

/// What can be read of a curve.csv.
struct Curve {
  std::vector<CurvePoint> points;
  std::string damage;  // empty where it is whole
};

/// As metrics.csv holds them.
std::string metrics_to_csv(const std::vector<Metric>& metrics);
std::vector<Metric> metrics_from_csv(const std::string& text, const std::string& source_name);

inline constexpr const char* kDistancesFile = "distances.csv";
inline constexpr const char* kAddedMetricsFile = "added-metrics.csv";  // by the Python package

/// The files of one run. Anyone may read them at any time; only the holder of the run's lease
/// writes. Whatever does not exist yet reads as empty.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// If state.json is unreadable, returns an empty state with `damage` set. A done run's state also
  /// has `damage` if metrics.csv is not the file that the run wrote.
  RunState state() const;
  void write_state(const RunState& state) const;

  /// It should have a training row for each of `steps`, and end on validation if the run is `done`.
  Curve read_curve(std::int64_t steps, bool done) const;
  std::vector<CurvePoint> curve() const { return read_curve(0, false).points; }
  void write_curve(const std::vector<CurvePoint>& points) const;
  void append_to_curve(const std::vector<CurvePoint>& points) const;
  void sync_curve() const;

  std::vector<Metric> metrics() const;
  /// Returns RunState::metrics_hash.
  std::string write_metrics(const std::vector<Metric>& metrics) const;

  /// Rows like those, from another file: kDistancesFile or kAddedMetricsFile.
  std::vector<Metric> more_metrics(const char* file) const;

  /// Text that the finished model wrote. An empty one removes the file.
  std::string sample() const;
  void write_sample(const std::string& text) const;

  /// Warns of `damage`, and keeps a copy of the file `name` with the suffix .damaged.
  void set_aside(const std::string& name, const std::string& damage) const;

  /// Appends a line with the time to log.txt.
  void log(const std::string& message) const;

  std::filesystem::path checkpoint_path(std::int64_t step) const;
  /// Newest first.
  std::vector<std::filesystem::path> checkpoints() const;
  /// The weights of a finished run.
  std::filesystem::path final_weights_path() const;
  bool has_weights() const;
  /// The ScoreJournal of an unfinished final evaluation.
  std::filesystem::path journal_path() const { return path_ / "evaluation.partial"; }

 private:
  std::filesystem::path path_;
};

}  // namespace posweep
