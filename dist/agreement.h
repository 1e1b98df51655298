#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "dist/communicator.h"

namespace posweep {

/// A failure that every rank of a group knows of, so that the group can go on to other work.
class AgreedFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Lets one rank fail without leaving the others waiting: the rank notes its failure, keeps taking
/// part in the group's calls, and all throw together at the next settle().
class Agreement {
 public:
  explicit Agreement(Communicator& group) : group_(group) {}

  /// Runs `work`, unless this rank has failed already. `work` must not wait for other ranks.
  void attempt(const std::function<void()>& work);
  /// The same, on rank 0 alone.
  void attempt_on_root(const std::function<void()>& work);

  bool failed_here() const { return !failure_.empty(); }

  /// Every rank calls this. It throws AgreedFailure on all if any has failed, and starts afresh.
  void settle();

 private:
  Communicator& group_;
  std::string failure_;
};

}  // namespace posweep
