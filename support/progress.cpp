#include "support/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "support/text.h"

namespace posweep {

void say(std::string_view message) {
  const std::string line = fmt::format("{}\n", message);
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));
}

void warn(std::string_view message) { say(fmt::format("warning: {}", message)); }

bool Progress::due() const { return clock_.seconds() >= next_line_seconds_; }

void Progress::update(double done, double total, std::string_view detail) {
  if (!due()) {
    return;
  }
  const double now = clock_.seconds();
  next_line_seconds_ = now + std::clamp(now / 10, 3.0, 300.0);
  if (!started_) {
    started_ = true;
    first_done_ = done;
    first_seconds_ = now;
    return;
  }
  std::string line = label_ + ":";
  if (total > 0) {
    line += fmt::format(" {}%", static_cast<int>(100 * (done / total)));
  }
  if (total > 0 && done > first_done_) {
    const double left = (now - first_seconds_) * (total - done) / (done - first_done_);
    line += fmt::format(", {} left", human_duration(left));
  }
  say(detail.empty() ? line : fmt::format("{} ({})", line, detail));
}

}  // namespace posweep
