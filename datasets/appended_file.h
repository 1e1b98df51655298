#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>
#include <system_error>

namespace posweep {

/// A file that stays open while it grows, since on a network file system each close waits for the
/// server. Failures are std::system_error. Not synced: see sync_to_disk.
class AppendedFile {
 public:
  explicit AppendedFile(const std::filesystem::path& path)
      : path_(path), file_(path, std::ios::binary | std::ios::app) {
    check();
  }

  const std::filesystem::path& path() const { return path_; }

  void append(std::string_view bytes) {
    file_.write(bytes.data(), static_cast<std::streamsize>(bytes.size())).flush();
    check();
  }

 private:
  void check() const {
    if (!file_) {
      const int cause = errno;
      throw std::system_error(cause, std::generic_category(), "cannot write " + path_.string());
    }
  }

  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace posweep
