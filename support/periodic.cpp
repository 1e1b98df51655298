#include "support/periodic.h"

#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <utility>

#include "support/progress.h"

namespace posweep {

Periodic::Periodic(double seconds, std::function<void()> action)
    : thread_([seconds, action = std::move(action)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any alarm;
        bool warned = false;
        while (!alarm.wait_for(lock, stop, std::chrono::duration<double>(seconds),
                               [&] { return stop.stop_requested(); })) {
          try {
            action();
          } catch (const std::exception& error) {
            if (!std::exchange(warned, true)) {
              warn(error.what());
            }
          }
        }
      }) {}

void overwrite_start(const std::filesystem::path& file, std::string_view text) {
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  if (!(stream << text << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
  }
}

void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

}  // namespace posweep
