#include "support/control_groups.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>

#include "support/text.h"

namespace posweep {
namespace {

namespace fs = std::filesystem;

/// The folders of this process's groups for `controller` and of all above them, in cgroup v1 or v2.
std::vector<fs::path> groups_of(const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups("/proc/self/cgroup");
  // A line is ID:CONTROLLERS:PATH, and v2's names no controller.
  for (std::string id, names, path; std::getline(groups, id, ':') &&
                                    std::getline(groups, names, ':') &&
                                    std::getline(groups, path);) {
    if (names.empty() || std::ranges::count(split(names, ','), controller) > 0) {
      fs::path folder = fs::path("/sys/fs/cgroup") / (names.empty() ? "" : controller);
      for (const fs::path& part : fs::path(path)) {
        folders.push_back(folder /= part.relative_path());
      }
    }
  }
  return folders;
}

}  // namespace

double host_memory_bytes() {
  double bytes =
      static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  for (const fs::path& group : groups_of("memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (double limit = 0; std::ifstream(group / name) >> limit) {
        bytes = std::min(bytes, limit);
      }
    }
  }
  return bytes;
}

double cpu_quota() {
  double least = std::numeric_limits<double>::infinity();
  for (const fs::path& group : groups_of("cpu")) {
    double quota = 0;
    double period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) {
      least = std::min(least, quota / period);
    }
  }
  return least;
}

}  // namespace posweep
