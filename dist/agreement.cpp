#include "dist/agreement.h"

#include <new>
#include <utility>

namespace posweep {

void Agreement::attempt(const std::function<void()>& work) {
  if (failed_here()) {
    return;
  }
  try {
    work();
  } catch (const CommunicationError&) {
    throw;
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

void Agreement::settle() {
  const std::vector<std::string> failures = group_.all_gather(std::exchange(failure_, {}));
  for (std::size_t rank = 0; rank < failures.size(); ++rank) {
    if (!failures[rank].empty()) {
      throw AgreedFailure((rank == 0 ? "" : "rank " + std::to_string(rank) + ": ") +
                          failures[rank]);
    }
  }
}

}  // namespace posweep
