#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dist/failure_sync.h"
#include "support/progress.h"
#include "trainer/run/run.h"

namespace posweep {

/// A run's writes to its folder. Every rank makes the same calls; rank 0 alone writes, and only
/// while the run is still ours. A failed write surfaces at the FailureSync's next
/// throw_if_any_failed().
class RunWriter {
 public:
  RunWriter(const RunRequest& request, Communicator& group, FailureSync& failures);

  /// Runs `write` on rank 0.
  void publish(const std::function<void()>& write);
  /// Throws, on rank 0, where the run is no longer ours.
  void require_ownership();
  /// Whether require_ownership() has failed on rank 0. Every rank calls this together.
  bool ownership_lost();

  void log(const std::string& message);

  /// Drops the curve's training rows past `step`, and its validation rows from `first_validation`.
  void rewind_curve(std::int64_t step, std::int64_t first_validation);
  void add_to_curve(const CurvePoint& point);
  /// Writes the rows that were held back, and the state. Without `now`, every few seconds only.
  void flush(const RunState& state, bool now);

 private:
  const RunRequest& request_;
  Communicator& group_;
  FailureSync& failures_;
  bool lost_ = false;
  std::vector<CurvePoint> unwritten_;
  Stopwatch since_flush_;
};

}  // namespace posweep
