#include "launch/schedule/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>

#include "launch/exit_codes.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// A file that a signal handler may create, on any thread.
class SignalFile {
 public:
  void aim(const fs::path& file) {
    aimed_ = false;
    const std::string& name = file.native();
    if (!name.empty() && name.size() < name_.size()) {
      *std::ranges::copy(name, name_.begin()).out = '\0';
      aimed_ = true;
    }
  }

  void create() const {
    const int descriptor = aimed_ ? ::open(name_.data(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (descriptor >= 0) {
      ::close(descriptor);
    }
  }

 private:
  std::atomic<bool> aimed_ = false;
  std::array<char, PATH_MAX> name_{};
};

std::atomic<bool> deferred = false;
std::atomic<bool> signalled = false;
SignalFile stop_file;
SignalFile note_file;

void on_stop_signal(int number) {
  if (!deferred) {
    ::_exit(kExitStopped);
  }
  const int saved = errno;
  stop_file.create();  // first, so that it is there once this rank's group has stopped
  signalled = true;
  note_file.create();
  if (number == SIGINT) {
    static_cast<void>(std::signal(SIGINT, SIG_DFL));  // a second Ctrl-C does not wait
  }
  errno = saved;
}

}  // namespace

void fail_writes_instead_of(int signal) {
  // Unlike SIG_IGN, a handler does not pass to the programs that we start.
  static_cast<void>(std::signal(signal, [](int) {}));
}

void catch_stop_signals() {
  fail_writes_instead_of(SIGPIPE);  // Ctrl-C also ends the `tee` that reads our messages
  struct sigaction action{};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) {
    struct sigaction before{};
    ::sigaction(number, nullptr, &before);
    // A shell has its background jobs ignore the Ctrl-C that is meant for another program.
    if (number != SIGINT || before.sa_handler != SIG_IGN) {
      ::sigaction(number, &action, nullptr);
    }
  }
}

StopRequests::StopRequests(fs::path shared_file, double poll_seconds)
    : shared_file_(std::move(shared_file)), poll_seconds_(poll_seconds) {
  stop_file.aim(shared_file_);
  deferred = true;
}

bool StopRequests::requested() {
  if (since_poll_.seconds() >= poll_seconds_) {
    refresh();
  }
  return seen_ || signalled;
}

void StopRequests::refresh() {
  if (!seen_ && !shared_file_.empty()) {
    since_poll_ = {};
    std::error_code unknown;
    // Opening the folder makes a network file system forget that the file was absent.
    const fs::directory_iterator opened(shared_file_.parent_path(), unknown);
    seen_ = fs::exists(shared_file_, unknown);
  }
}

SignalNote::SignalNote(const fs::path& file) {
  note_file.aim(file);
  if (signalled) {
    note_file.create();
  }
}

SignalNote::~SignalNote() { note_file.aim({}); }

}  // namespace posweep
