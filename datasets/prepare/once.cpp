#include "datasets/prepare/once.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <system_error>
#include <thread>

#include "support/errors.h"
#include "support/files.h"
#include "support/periodic.h"
#include "support/progress.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr const char* kUnfinishedMark = ".partial@";
constexpr double kHeartbeatSeconds = 5;
constexpr auto kAbandonedAfter = std::chrono::seconds(90);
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

/// A work folder of our own, or nothing while another process still works in one.
std::optional<fs::path> claim_work(const fs::path& folder, bool locked) {
  static std::atomic<int> count;
  const std::string any_host = folder.filename().string() + kUnfinishedMark;
  const std::string this_host = any_host + path_component(host_name()) + "@";
  fs::path work = folder.parent_path() / fmt::format("{}{}-{}", this_host, ::getpid(), count++);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.parent_path())) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(any_host)) {
      continue;
    }
    std::error_code gone;
    const auto touched = entry.last_write_time(gone);
    const bool idle = !gone && fs::file_time_type::clock::now() - touched > kAbandonedAfter;
    if (!idle && !(locked && name.starts_with(this_host))) {
      return std::nullopt;
    }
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
                      const std::function<void(const fs::path&)>& fill) {
  try {
    // Shows other hosts that the owner lives.
    const auto touch = [&] { ::utimensat(AT_FDCWD, work.c_str(), nullptr, 0); };
    touch();
    const Periodic heartbeat(kHeartbeatSeconds, touch);
    fill(work);
  } catch (const InputError&) {
    fs::remove_all(work);
    throw;
  } catch (...) {
    // Removes the work if it is empty, else marks it as abandoned, so that no host waits for it.
    std::error_code ignored;
    fs::remove(work, ignored);
    fs::last_write_time(work, fs::file_time_type::clock::now() - (2 * kAbandonedAfter), ignored);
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

void produce_once(const fs::path& folder, const std::function<void(const fs::path&)>& fill) {
  Progress waiting("waiting for another process to finish " + folder.string());
  for (; !fs::exists(folder); std::this_thread::sleep_for(kPollInterval)) {
    fs::create_directories(folder.parent_path());
    const FileLock lock(folder.string() + ".lock");
    if (!lock.busy() && !fs::exists(folder)) {
      if (const auto work = claim_work(folder, lock.held())) {
        fill_and_publish(folder, *work, fill);
        return;
      }
    }
    waiting.update(-1);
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
