#include "datasets/prepare/once.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "support/errors.h"
#include "support/files.h"
#include "support/periodic.h"
#include "support/progress.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr const char* kUnfinishedMark = ".partial@";
// In heartbeats.
constexpr double kAbandonedAfter = 18;
constexpr double kLeastWatch = 3;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

/// Shared file systems may refuse locks, or honour them only within a host.
class FileLock {
 public:
  explicit FileLock(fs::path path) : path_(std::move(path)) {
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) {
      throw std::system_error(errno, std::generic_category(), "cannot create " + path_.string());
    }
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
      busy_ = errno == EWOULDBLOCK || errno == EINTR;
      return;
    }
    // The last holder removed the file; a lock on a removed file excludes nobody.
    struct stat opened{};
    struct stat named{};
    held_ = ::fstat(descriptor_, &opened) == 0 && ::stat(path_.c_str(), &named) == 0 &&
            opened.st_ino == named.st_ino;
    busy_ = !held_;
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    if (!busy_) {
      ::unlink(path_.c_str());
    }
    ::close(descriptor_);
  }

  bool held() const { return held_; }
  bool busy() const { return busy_; }

 private:
  fs::path path_;
  int descriptor_ = -1;
  bool held_ = false;
  bool busy_ = false;
};

/// In seconds; nothing where it is gone. Opening makes a network file system ask its server.
std::optional<double> modified_at(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return std::nullopt;
  }
  struct stat facts{};
  const bool found = ::fstat(descriptor, &facts) == 0;
  ::close(descriptor);
  const double seconds = static_cast<double>(facts.st_mtim.tv_sec) +
                         (1e-9 * static_cast<double>(facts.st_mtim.tv_nsec));
  return found ? std::optional(seconds) : std::nullopt;
}

void touch(const fs::path& path) { ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

/// Judges whether another host still works in a folder. Clocks may disagree, and some file systems
/// stamp with that of the writer, so an old time counts only once it has been seen to stand still.
class Watch {
 public:
  explicit Watch(double heartbeat_seconds) : heartbeat_(heartbeat_seconds) {}

  bool is_abandoned(const fs::path& work) {
    const std::optional<double> touched = modified_at(work);
    if (!touched || *touched == 0) {  // the owner's own mark
      return touched.has_value();
    }
    if (const std::pair now(work, *touched); now != seen_) {
      seen_ = now;
      still_ = {};
    }
    if (still_.seconds() < kLeastWatch * heartbeat_) {
      return false;
    }
    touch(work.parent_path());  // to read the file system's clock
    const double age = modified_at(work.parent_path()).value_or(0) - *touched;
    return std::max(age, still_.seconds()) > kAbandonedAfter * heartbeat_;
  }

 private:
  double heartbeat_;
  std::pair<fs::path, double> seen_;
  Stopwatch still_;
};

/// A work folder of our own, or nothing while another process still works in one.
std::optional<fs::path> claim_work(const fs::path& folder, bool locked, Watch& watch) {
  static std::atomic<int> count;
  const std::string any_host = folder.filename().string() + kUnfinishedMark;
  const std::string this_host = any_host + path_component(host_name()) + "@";
  fs::path work = folder.parent_path() / fmt::format("{}{}-{}", this_host, ::getpid(), count++);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.parent_path())) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(any_host)) {
      continue;
    }
    if (!(locked && name.starts_with(this_host)) && !watch.is_abandoned(entry.path())) {
      return std::nullopt;
    }
    std::error_code gone;
    fs::rename(entry.path(), work, gone);
    if (gone && gone != std::errc::no_such_file_or_directory) {
      throw fs::filesystem_error("cannot continue unfinished work", entry.path(), gone);
    }
    return gone ? std::nullopt : std::optional(work);
  }
  fs::create_directory(work);
  return work;
}

void fill_and_publish(const fs::path& folder, const fs::path& work,
                      const std::function<void(const fs::path&)>& fill, double heartbeat_seconds) {
  try {
    // Shows other hosts that the owner lives.
    touch(work);
    const Periodic heartbeat(heartbeat_seconds, [&] { touch(work); });
    fill(work);
  } catch (const InputError&) {
    fs::remove_all(work);
    throw;
  } catch (...) {
    // Removes the work if it is empty, else marks it as abandoned, so that no host waits for it.
    std::error_code ignored;
    fs::remove(work, ignored);
    const std::array<timespec, 2> epoch{};
    ::utimensat(AT_FDCWD, work.c_str(), epoch.data(), 0);
    throw;
  }
  sync_to_disk(work);
  std::error_code error;
  fs::rename(work, folder, error);
  if (error && !fs::exists(folder)) {
    throw fs::filesystem_error("cannot publish", work, folder, error);
  }
  fs::remove_all(work);  // still there if a host that shares no lock with us finished first
  sync_to_disk(folder.parent_path());
}

}  // namespace

void produce_once(const fs::path& folder, const std::function<void(const fs::path&)>& fill,
                  double heartbeat_seconds) {
  Watch watch(heartbeat_seconds);
  Progress waiting("waiting for another process to finish " + folder.string());
  for (; !fs::exists(folder); std::this_thread::sleep_for(kPollInterval)) {
    fs::create_directories(folder.parent_path());
    const FileLock lock(folder.string() + ".lock");
    if (!lock.busy() && !fs::exists(folder)) {
      if (const auto work = claim_work(folder, lock.held(), watch)) {
        fill_and_publish(folder, *work, fill, heartbeat_seconds);
        return;
      }
    }
    waiting.update(0, 0);
  }
}

bool is_unfinished(const fs::path& folder) {
  return folder.filename().native().find(kUnfinishedMark) != std::string::npos;
}

std::int64_t folder_bytes(const fs::path& folder) {
  std::int64_t total = 0;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, gone)) {
    const auto size = static_cast<std::int64_t>(entry.file_size(gone));
    total += gone ? 0 : size;
  }
  return total;
}

}  // namespace posweep
