#include "dist/failure_sync.h"

#include <new>
#include <utility>

#include "support/errors.h"

namespace posweep {
namespace {

constexpr char kStopped = 'S';
constexpr char kBadInput = 'I';
constexpr char kFault = 'F';

}  // namespace

void FailureSync::attempt(const std::function<void()>& work) {
  if (failed_here()) {
    return;
  }
  show_activity();
  try {
    work();
  } catch (const CommunicationError&) {
    throw;
  } catch (const AgreedStop&) {
    failure_ = kStopped;
  } catch (const std::bad_alloc&) {
    failure_ = kFault + std::string("out of memory");
  } catch (const std::exception& error) {
    // LibTorch follows its message with a stack trace.
    const std::string message = error.what();
    failure_ = dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kFault;
    failure_ += message.empty() ? "an error without a message"
                                : message.substr(0, message.find("\nException raised from"));
  }
}

void FailureSync::attempt_on_root(const std::function<void()>& work) {
  if (group_.rank() == 0) {
    attempt(work);
  }
}

void FailureSync::show_activity() const {
  if (on_activity_) {
    on_activity_();
  }
}

void FailureSync::check_in() {
  show_activity();
  const std::scoped_lock one_at_a_time(asking_);
  if (stop_requested_ && stop_requested_()) {
    throw AgreedStop();
  }
}

void FailureSync::throw_if_any_failed() {
  const std::vector<std::string> failures = group_.all_gather(std::exchange(failure_, {}));
  bool stopped = false;
  for (std::size_t rank = 0; rank < failures.size(); ++rank) {
    const std::string& failure = failures[rank];
    if (failure.starts_with(kStopped)) {
      stopped = true;
    } else if (!failure.empty()) {
      throw AgreedFailure(
          (rank == 0 ? "" : "rank " + std::to_string(rank) + ": ") + failure.substr(1),
          failure.starts_with(kBadInput));
    }
  }
  if (stopped) {
    throw AgreedStop();
  }
}

void collectively(Communicator& group, const std::function<void()>& work) {
  FailureSync failures(group);
  failures.attempt(work);
  failures.throw_if_any_failed();
}

}  // namespace posweep
