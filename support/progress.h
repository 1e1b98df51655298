#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace posweep {

/// One line on stderr, in a single write so that lines of several ranks do not mix.
void say(std::string_view message);
void warn(std::string_view message);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Reports a long job on stderr as whole lines, which suit `mpirun` and job logs as well as a
/// terminal: "LABEL: 42%, 3m 05s left (DETAIL)". Lines come further apart as the job goes on.
class Progress {
 public:
  explicit Progress(std::string label) : label_(std::move(label)) {}

  /// Whether update() would print now; lets a caller skip gathering costly details.
  bool due() const;
  /// `total` is 0 or less where unknown, and may grow, as a sweep's does when it adds seeds. Time
  /// left follows from the gain since the first call, so work before a resume is not taken for
  /// speed.
  void update(double done, double total, std::string_view detail = {});

 private:
  std::string label_;
  Stopwatch clock_;
  double first_done_ = 0;
  double first_seconds_ = 0;
  double next_line_seconds_ = 0;
  bool started_ = false;
};

}  // namespace posweep
