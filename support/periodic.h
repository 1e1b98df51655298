#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <thread>

namespace posweep {

/// Calls `action` every so many seconds on a thread of its own, until it is destroyed. If a call
/// throws, the next one is still made: a file system's faults often pass.
class Periodic {
 public:
  Periodic(double seconds, std::function<void()> action);

 private:
  std::jthread thread_;
};

/// Writes over the first bytes of an existing file: a sign of life that works on a full disk.
void overwrite_start(const std::filesystem::path& file, std::string_view text);

void sleep_seconds(double seconds);

}  // namespace posweep
