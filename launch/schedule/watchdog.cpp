#include "launch/schedule/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "launch/exit_codes.h"
#include "support/files.h"
#include "support/progress.h"

namespace posweep {
namespace {

int next_rank(const Communicator& world) { return (world.rank() + 1) % world.size(); }

/// Creates this rank's file, and returns the next rank's description once all have.
std::string introduce(const std::filesystem::path& own_file, Communicator& world) {
  append_to_file(own_file, "");
  return world.all_gather(fmt::format("rank {} (process {} on {})", world.rank(), ::getpid(),
                                      host_name()))[static_cast<std::size_t>(next_rank(world))];
}

}  // namespace

Watchdog::Watchdog(const std::filesystem::path& folder, Communicator& world, double timeout_seconds)
    : own_file_(folder / fmt::format("rank-{}", world.rank())),
      watched_file_(folder / fmt::format("rank-{}", next_rank(world))),
      watched_name_(introduce(own_file_, world)),
      interval_(std::min(timeout_seconds / 8, 30.0)),
      timeout_(timeout_seconds),
      ticker_(interval_, [this] { tick(); }) {}

void Watchdog::tick() {
  overwrite_start(own_file_, std::to_string(++count_));
  const std::string seen = read_file(watched_file_);
  silence_ = seen == last_seen_ ? silence_ + interval_ : 0;
  last_seen_ = seen;
  if (silence_ + interval_ >= timeout_) {
    say(
        fmt::format("error: {} has hung or died: it gave no sign of life within parallel.timeout "
                    "({:g} s). Run the same command again to go on from the last checkpoints",
                    watched_name_, timeout_));
    static_cast<void>(std::raise(SIGUSR1));  // so that this rank's run counts no crash
    std::_Exit(kExitFailed);                 // the launcher ends the other ranks
  }
}

StallWatch::StallWatch(std::string run_name, double timeout_seconds)
    : run_name_(std::move(run_name)),
      timeout_(timeout_seconds),
      ticker_(timeout_seconds / kTicks, [this] { tick(); }) {}

void StallWatch::tick() {
  if (++idle_ticks_ > kTicks) {
    say(
        fmt::format("error: {} has hung: it made no progress within parallel.timeout ({:g} s). Run "
                    "the same command again to go on from the last checkpoints",
                    run_name_, timeout_));
    std::_Exit(kExitFailed);
  }
}

}  // namespace posweep
