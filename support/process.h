#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/progress.h"

namespace posweep {

/// An environment variable; empty where it is not set.
std::string variable(const char* name);

struct ChildOptions {
  bool with_stderr = false;  // capture stderr with stdout; otherwise the user sees it
  double seconds = 0;        // time limit, after which the child is killed; 0 for none
  bool with_input = false;   // connect the child's stdin to write()
};

/// Another program, whose output we read. It has a process group of its own, so that
/// signals meant for us pass it by. The destructor kills that group.
class ChildProcess {
 public:
  /// Looks for the first word on PATH. If it cannot be started, that is a std::system_error.
  explicit ChildProcess(std::vector<std::string> words, ChildOptions options = {});
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Gives it a new time limit, from now on; 0 for none.
  void limit_time(double seconds);
  bool timed_out() const { return timed_out_; }

  /// Returns 0 only at the end, or once its time is up.
  std::size_t read(char* data, std::size_t capacity);
  std::string read_all();
  /// The next line without its line break, or nullopt at the end of the output.
  std::optional<std::string> read_line();
  /// Writes to the child's stdin. Returns false if the child has exited.
  bool write(std::string_view data) const;
  /// After the last read: empty if it exited with 0, else how it ended.
  std::string failure();
  /// After failure(): whether a fault of its own ended it, and not a signal from outside.
  bool crashed() const;

 private:
  ChildOptions options_;
  Stopwatch age_;
  pid_t id_ = 0;  // 0 once it has been waited for
  int output_ = -1;
  int signal_ = 0;
  bool timed_out_ = false;
};

/// The path that starts this program again: the wheel's launcher if one was used, else the binary.
std::filesystem::path this_program();

}  // namespace posweep
