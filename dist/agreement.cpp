#include "dist/agreement.h"

#include <algorithm>
#include <new>
#include <utility>

namespace posweep {
namespace {

constexpr std::string_view kStopped = "stopped on request";

}  // namespace

void Agreement::attempt(const std::function<void()>& work) {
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
    failure_ = "out of memory";
  } catch (const std::exception& error) {
    // LibTorch follows its message with a stack trace.
    const std::string message = error.what();
    failure_ = message.substr(0, message.find("\nException raised from"));
    failure_ = failure_.empty() ? "an error without a message" : failure_;
  }
}

void Agreement::attempt_on_root(const std::function<void()>& work) {
  if (group_.rank() == 0) {
    attempt(work);
  }
}

void Agreement::show_activity() const {
  if (on_activity_) {
    on_activity_();
  }
}

void Agreement::check_in() {
  show_activity();
  const std::scoped_lock one_at_a_time(asking_);
  if (stop_requested_ && stop_requested_()) {
    throw AgreedStop();
  }
}

void Agreement::settle() {
  const std::vector<std::string> failures = group_.all_gather(std::exchange(failure_, {}));
  for (std::size_t rank = 0; rank < failures.size(); ++rank) {
    if (!failures[rank].empty() && failures[rank] != kStopped) {
      throw AgreedFailure((rank == 0 ? "" : "rank " + std::to_string(rank) + ": ") +
                          failures[rank]);
    }
  }
  if (std::ranges::count(failures, kStopped) > 0) {
    throw AgreedStop();
  }
}

}  // namespace posweep
