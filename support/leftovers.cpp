#include "support/leftovers.h"

#include <fnmatch.h>

#include <cerrno>
#include <chrono>
#include <csignal>

#include "support/files.h"
#include "support/numbers.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// True if a process of this host made `name` and has exited. The names of PendingFiles and
/// TemporaryFolders both end in ".HOST-PID-" and a suffix without a dash.
bool writer_has_ended(std::string name) {
  name.erase(name.rfind('-'));
  const auto pid = parse_integer(name.substr(name.rfind('-') + 1));
  return pid && name.substr(0, name.rfind('-')).ends_with("." + path_component(host_name())) &&
         ::kill(static_cast<pid_t>(*pid), 0) != 0 && errno == ESRCH;
}

}  // namespace

void remove_leftovers(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    const auto matches = [&](const char* glob) { return ::fnmatch(glob, name.c_str(), 0) == 0; };
    if (matches("*.*-[0-9]*-[0-9]*.pending") || matches(".posweep.*-[0-9]*-??????")) {
      const auto written = entry.last_write_time(ignored);
      if (!ignored && (writer_has_ended(name) ||
                       fs::file_time_type::clock::now() - written > std::chrono::days(1))) {
        fs::remove_all(entry.path(), ignored);
      }
    }
  }
}

}  // namespace posweep
