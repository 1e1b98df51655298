#include "support/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

namespace posweep {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

ChildProcess::ChildProcess(std::vector<std::string> words, ChildOptions options)
    : options_(options) {
  std::array<int, 2> pipe{};
  if ((options.with_input ? ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pipe.data())
                          : ::pipe2(pipe.data(), O_CLOEXEC)) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot run " + words.at(0));
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (options.with_input) {
    posix_spawn_file_actions_adddup2(&files, pipe[1], STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&files, pipe[1], STDOUT_FILENO);
  if (options.with_stderr) {
    posix_spawn_file_actions_adddup2(&files, pipe[1], STDERR_FILENO);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) {
    arguments[i] = words[i].data();
  }
  const int error =
      ::posix_spawnp(&id_, words.at(0).c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  ::close(pipe[1]);
  output_ = pipe[0];
  if (error != 0) {
    ::close(output_);
    throw std::system_error(error, std::generic_category(), "cannot run " + words[0]);
  }
}

ChildProcess::~ChildProcess() {
  ::close(output_);
  if (id_ != 0) {
    ::kill(-id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }
}

void ChildProcess::limit_time(double seconds) {
  options_.seconds = seconds;
  age_ = {};
}

std::size_t ChildProcess::read(char* data, std::size_t capacity) {
  while (options_.seconds == 0 || age_.seconds() < options_.seconds) {
    pollfd wanted{.fd = output_, .events = POLLIN};
    if (::poll(&wanted, 1, /*timeout=*/100) > 0) {
      if (const ssize_t count = ::read(output_, data, capacity); count >= 0) {
        return static_cast<std::size_t>(count);
      }
      if (errno == ECONNRESET) {  // it ended before it had read its input
        return 0;
      }
    }
  }
  timed_out_ = true;
  return 0;
}

std::string ChildProcess::read_all() {
  std::string output;
  std::array<char, 4096> block{};
  while (const std::size_t count = read(block.data(), block.size())) {
    output.append(block.data(), count);
  }
  return output;
}

std::optional<std::string> ChildProcess::read_line() {
  std::string line;
  for (char next = 0; read(&next, 1) == 1; line += next) {
    if (next == '\n') {
      return line;
    }
  }
  return line.empty() ? std::nullopt : std::optional(line);
}

bool ChildProcess::write(std::string_view data) const {
  while (!data.empty()) {
    const ssize_t count = ::send(output_, data.data(), data.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) {
      return false;
    }
    data.remove_prefix(count < 0 ? 0 : static_cast<std::size_t>(count));
  }
  return true;
}

std::string ChildProcess::failure() {
  if (timed_out_) {
    return fmt::format("it was stopped after {:.0f} s", options_.seconds);
  }
  int status = 0;
  const pid_t id = std::exchange(id_, 0);
  while (::waitpid(id, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) {
    signal_ = WTERMSIG(status);
    return fmt::format("it ended with the signal '{}'", ::strsignal(signal_));
  }
  return status == 0 ? "" : fmt::format("it exited with {}", WEXITSTATUS(status));
}

bool ChildProcess::crashed() const {
  return std::ranges::count(std::array{SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}, signal_) > 0;
}

std::filesystem::path this_program() {
  const std::filesystem::path launcher = variable("POSWEEP_LAUNCHER");
  return launcher.empty() ? std::filesystem::read_symlink("/proc/self/exe") : launcher;
}

}  // namespace posweep
