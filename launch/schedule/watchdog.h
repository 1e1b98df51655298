#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "dist/communicator.h"
#include "launch/periodic.h"

namespace posweep {

/// Ends the job when a rank freezes or dies unnoticed, even one that trains alone. Each rank
/// counts up in a file of its own, and watches the next rank's count.
class Watchdog {
 public:
  /// Collective. `folder` exists and belongs to this job.
  Watchdog(const std::filesystem::path& folder, Communicator& world, double timeout_seconds);

 private:
  void tick();

  std::filesystem::path own_file_;
  std::filesystem::path watched_file_;
  std::string watched_name_;
  double interval_;
  double timeout_;
  std::int64_t count_ = 0;
  std::string last_seen_;
  // Counted in ticks rather than read off a clock, so that suspending the whole job is no fault.
  double silence_ = 0;
  Periodic ticker_;
};

}  // namespace posweep
