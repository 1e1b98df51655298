#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>

#include "dist/communicator.h"
#include "support/periodic.h"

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

/// Ends the job when a rank that trains alone is stuck, as in a driver or a file system, while its
/// other threads live. In a group, the other ranks' waits time out instead.
class StallWatch {
 public:
  StallWatch(std::string run_name, double timeout_seconds);

  void note_activity() { idle_ticks_ = 0; }

 private:
  static constexpr int kTicks = 8;  // per timeout period

  void tick();

  std::string run_name_;
  double timeout_;
  std::atomic<int> idle_ticks_ = 0;
  Periodic ticker_;
};

}  // namespace posweep
