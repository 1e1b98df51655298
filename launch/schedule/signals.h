#pragma once

#include <filesystem>

#include "support/progress.h"

namespace posweep {

/// Makes a write return an error instead of silently killing the process with SIGPIPE or SIGXFSZ.
void fail_writes_instead_of(int signal);

/// Makes SIGUSR1, SIGTERM and SIGINT requests to stop. Until there is a StopRequests, and so
/// something to save, they end the process at once with kExitStopped.
void catch_stop_signals();

/// At most one per process. A signal to any rank reaches the others through a file, since groups
/// that train different runs exchange no messages.
class StopRequests {
 public:
  /// `shared_file` is empty for a job of one rank.
  StopRequests(std::filesystem::path shared_file, double poll_seconds);

  /// Looks for the file at most once in `poll_seconds`.
  bool requested();
  /// Looks for it now, so that a group that has just stopped starts no other run.
  void refresh();

 private:
  std::filesystem::path shared_file_;
  double poll_seconds_;
  Stopwatch since_poll_;
  bool seen_ = false;
};

/// While this exists, a stop signal creates `file` at once, before a kill can follow it.
class SignalNote {
 public:
  explicit SignalNote(const std::filesystem::path& file);
  SignalNote(const SignalNote&) = delete;
  SignalNote& operator=(const SignalNote&) = delete;
  ~SignalNote();
};

}  // namespace posweep
