#include "support/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "support/errors.h"
#include "support/process.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

class OpenFile {
 public:
  OpenFile(fs::path path, int flags)
      : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) {
      fail("open");
    }
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) {
      ::close(descriptor_);
    }
  }

  std::string read_all() const {
    std::string content;
    std::array<char, 1U << 16U> block{};
    while (const ssize_t count = ::read(descriptor_, block.data(), block.size())) {
      if (count > 0) {
        content.append(block.data(), static_cast<std::size_t>(count));
      } else if (errno != EINTR) {
        fail("read");
      }
    }
    return content;
  }

  void write_and_close(std::string_view content) {
    while (!content.empty()) {
      const ssize_t count = ::write(descriptor_, content.data(), content.size());
      if (count >= 0) {
        content.remove_prefix(static_cast<std::size_t>(count));
      } else if (errno != EINTR) {
        fail("write");
      }
    }
    // Network file systems may report a full disk only now.
    if (::close(std::exchange(descriptor_, -1)) != 0) {
      fail("write");
    }
  }

  void sync() const {
    // EINVAL: this file system cannot sync such a file, as some cannot folders.
    if (::fsync(descriptor_) != 0 && errno != EINVAL) {
      fail("write");
    }
  }

 private:
  [[noreturn]] void fail(std::string_view action) const {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(),
                            fmt::format("cannot {} {}", action, path_.string()));
  }

  fs::path path_;
  int descriptor_;
};

}  // namespace

std::string read_file(const fs::path& path) { return OpenFile(path, O_RDONLY).read_all(); }

PendingFile::PendingFile(fs::path destination) : destination_(std::move(destination)) {
  static std::atomic<int> count;
  temporary_ = fmt::format("{}.{}-{}-{}{}", destination_.string(), path_component(host_name()),
                           ::getpid(), count++, kPendingSuffix);
}

PendingFile::~PendingFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void PendingFile::commit() {
  sync_to_disk(temporary_);
  fs::rename(temporary_, destination_);
  sync_to_disk(fs::absolute(destination_).parent_path());
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string name =
      parent / fmt::format(".posweep.{}-{}-XXXXXX", path_component(host_name()), ::getpid());
  if (::mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot write in " + parent.string());
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void write_file(const fs::path& path, std::string_view content) {
  PendingFile pending(path);
  OpenFile(pending.temporary_path(), O_WRONLY | O_CREAT | O_TRUNC).write_and_close(content);
  pending.commit();
}

void append_to_file(const fs::path& path, std::string_view content) {
  OpenFile(path, O_WRONLY | O_CREAT | O_APPEND).write_and_close(content);
}

void sync_to_disk(const fs::path& path) { OpenFile(path, O_RDONLY).sync(); }

void remove_pending_files(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == kPendingSuffix) {
      fs::remove(entry.path());
    }
  }
}

std::string path_component(std::string_view name) {
  constexpr std::size_t kLongest = 48;
  std::string component;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if (component.size() >= kLongest && (byte & 0xC0U) != 0x80U) {
      break;
    }
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    const bool inner_mark = !component.empty() && (c == '.' || c == '-' || c == '+');
    component += plain || inner_mark || byte >= 0x80 ? c : '_';
  }
  return component.empty() ? "_" : component;
}

fs::path cache_folder() {
  if (std::string chosen = variable("POSWEEP_CACHE"); !chosen.empty()) {
    return chosen;
  }
  if (const std::string caches = variable("XDG_CACHE_HOME"); !caches.empty()) {
    return fs::path(caches) / "posweep/data";
  }
  if (const std::string home = variable("HOME"); !home.empty()) {
    return fs::path(home) / ".cache/posweep/data";
  }
  throw InputError("there is no home folder for prepared data; set POSWEEP_CACHE to a folder");
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace posweep
