#include "launch/exit_codes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <system_error>

#include "dist/failure_sync.h"
#include "dist/world.h"
#include "support/errors.h"
#include "support/periodic.h"
#include "support/progress.h"

namespace posweep {

int exit_code_of(const std::exception& error) {
  const auto* agreed = dynamic_cast<const AgreedFailure*>(&error);
  const bool bad_input =
      agreed != nullptr ? agreed->bad_input() : dynamic_cast<const InputError*>(&error) != nullptr;
  return bad_input ? kExitBadInput : kExitFailed;
}

void flush_output() {
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

int on_all_ranks(Communicator& world, const std::function<void()>& work) {
  try {
    work();
    return kExitDone;
  } catch (const std::exception& error) {
    const bool shared = world.size() == 1 || exit_code_of(error) == kExitBadInput ||
                        dynamic_cast<const AgreedFailure*>(&error) != nullptr;
    if (world.rank() == 0 || !shared) {
      say(fmt::format("error: {}", error.what()));
    }
    if (!shared) {
      world.abort(kExitFailed);
    }
    return exit_code_of(error);
  }
}

bool reject_world(const Communicator& world, int expected) {
  const std::string mismatch = world_mismatch(world, expected);
  if (mismatch.empty()) {
    return false;
  }
  if (std::max(world.rank(), find_launch().value_or(Launch()).rank) > 0) {
    sleep_seconds(2);  // a launcher that saw this process fail might end rank 0 before it speaks
  } else {
    say("error: " + mismatch);
  }
  return true;
}

}  // namespace posweep
