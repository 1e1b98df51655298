#pragma once

#include <filesystem>

namespace posweep {

/// A folder for a command's output. Unless keep() is called, what was written to it is removed.
class NewFolder {
 public:
  /// A path that is neither new nor an empty folder is an InputError.
  explicit NewFolder(std::filesystem::path path);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder();

  void keep() { kept_ = true; }

 private:
  std::filesystem::path path_;
  bool created_ = false;
  bool kept_ = false;
};

}  // namespace posweep
