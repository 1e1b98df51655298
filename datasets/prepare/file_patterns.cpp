#include "datasets/prepare/file_patterns.h"

#include <fnmatch.h>

#include <set>
#include <string>

namespace posweep {
namespace fs = std::filesystem;
namespace {

class Matcher {
 public:
  explicit Matcher(const fs::path& pattern) : parts_(pattern.begin(), pattern.end()) {
    match({}, 0);
  }

  std::vector<fs::path> files() const { return {files_.begin(), files_.end()}; }

 private:
  static std::set<fs::path> children(const fs::path& folder, const char* pattern) {
    std::set<fs::path> found;
    if (fs::is_directory(folder)) {
      for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
        if (::fnmatch(pattern, entry.path().filename().c_str(), FNM_PERIOD) == 0) {
          found.insert(entry.path());
        }
      }
    }
    return found;
  }

  void match(const fs::path& path, std::size_t part) {
    if (part == parts_.size()) {
      add(path);
    } else if (parts_[part] == "**") {
      match(path, part + 1);
      for (const fs::path& child : children(path, "*")) {
        if (fs::is_directory(fs::symlink_status(child))) {
          match(child, part);
        }
      }
    } else if (fs::exists(path / parts_[part])) {
      match(path / parts_[part], part + 1);
    } else {
      for (const fs::path& child : children(path, parts_[part].c_str())) {
        match(child, part + 1);
      }
    }
  }

  void add(const fs::path& path) {
    if (!fs::is_directory(path)) {
      files_.insert(path.string());
    } else if (folders_.insert(fs::canonical(path)).second) {  // links may form a loop
      for (const fs::path& child : children(path, "*")) {
        add(child);
      }
    }
  }

  std::vector<fs::path> parts_;
  std::set<fs::path> folders_;
  std::set<std::string> files_;
};

}  // namespace

std::vector<fs::path> matching_files(const fs::path& pattern) { return Matcher(pattern).files(); }

}  // namespace posweep
