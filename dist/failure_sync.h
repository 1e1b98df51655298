#pragma once

#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>

#include "dist/communicator.h"

namespace posweep {

/// A failure that every rank of a group knows of, so that the group can go on to other work.
class AgreedFailure : public std::runtime_error {
 public:
  explicit AgreedFailure(const std::string& message, bool bad_input = false)
      : std::runtime_error(message), bad_input_(bad_input) {}

  /// Whether it began as an InputError.
  bool bad_input() const { return bad_input_; }

 private:
  bool bad_input_;
};

/// Thrown on every rank after check_in() has met a stop request on any one of them.
class AgreedStop : public std::exception {};

/// Lets one rank fail without leaving the others waiting: the rank notes its failure, keeps taking
/// part in the group's calls, and all throw together at the next throw_if_any_failed().
class FailureSync {
 public:
  explicit FailureSync(Communicator& group, std::function<bool()> stop_requested = {},
                       std::function<void()> on_activity = {})
      : group_(group),
        stop_requested_(std::move(stop_requested)),
        on_activity_(std::move(on_activity)) {}

  /// Runs `work`, unless this rank has failed already. `work` must not wait for other ranks.
  void attempt(const std::function<void()>& work);
  /// The same, on rank 0 alone.
  void attempt_on_root(const std::function<void()>& work);

  /// For long work to call now and then, from any thread: it shows that the rank has not hung.
  void show_activity() const;
  /// Like show_activity(), for work inside attempt() that can be cancelled. If a stop was
  /// requested, this ends the attempt, and throw_if_any_failed() then throws AgreedStop.
  void check_in();

  bool failed_here() const { return !failure_.empty(); }

  /// Every rank calls this. It throws AgreedFailure on all if any has failed, and starts afresh.
  void throw_if_any_failed();

 private:
  Communicator& group_;
  std::function<bool()> stop_requested_;
  std::function<void()> on_activity_;
  std::mutex asking_;
  std::string failure_;  // a letter for its kind, and then the message
};

/// Runs `work` on every rank, and throws a failure of one as an AgreedFailure on all.
void collectively(Communicator& group, const std::function<void()>& work);

}  // namespace posweep
