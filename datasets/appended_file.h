#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>
#include <system_error>

#include "support/files.h"

namespace posweep {

/// A file that stays open while it grows, since on a network file system each close waits for the
/// server. Failures are std::system_error. Not synced: see sync_to_disk.
///
/// It keeps its own offset and does not append at the file's end. So if a suspended process wakes
/// after another has taken over, it only rewrites the bytes that the other writes too.
class AppendedFile {
 public:
  /// Keeps the first `size` bytes of an existing file.
  AppendedFile(const std::filesystem::path& path, std::int64_t size) : path_(path) {
    append_to_file(path, "");
    std::filesystem::resize_file(path, size);
    file_.open(path, std::ios::binary | std::ios::in | std::ios::ate);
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
