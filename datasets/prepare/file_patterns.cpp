#include "datasets/prepare/file_patterns.h"

#include <fnmatch.h>

#include <cstdlib>
#include <numeric>
#include <set>
#include <utility>

#include "datasets/formats/read.h"
#include "datasets/formats/token_files.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

class Matcher {
 public:
  explicit Matcher(const fs::path& pattern) : parts_(pattern.begin(), pattern.end()) {
    match({}, 0);
  }

  std::vector<SourceFile> files() const {
    std::vector<SourceFile> found;
    for (const auto& [path, members] : files_) {
      found.push_back(SourceFile::local(path));
      found.back().members.pattern = members;
    }
    return found;
  }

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
    } else if (is_zip_name(path) && fs::is_regular_file(path)) {
      const fs::path members = std::accumulate(parts_.begin() + static_cast<std::ptrdiff_t>(part),
                                               parts_.end(), fs::path(), std::divides());
      files_.emplace(path, members.has_filename() ? members : members.parent_path());
    } else if (parts_[part] == "**") {
      match(path, part + 1);
      for (const fs::path& child : children(path, "*")) {
        if (fs::is_directory(fs::symlink_status(child))) {
          match(child, part);
        }
      }
    } else if (fs::exists(path / parts_[part])) {
      match(path / parts_[part], part + 1);
    } else if (const fs::path tokens = (path / parts_[part]) += ".bin";
               part + 1 == parts_.size() && megatron_index(tokens)) {
      add(tokens);
    } else {
      for (const fs::path& child : children(path, parts_[part].c_str())) {
        match(child, part + 1);
      }
    }
  }

  void add(const fs::path& path) {
    if (!fs::is_directory(path)) {
      const fs::path tokens = fs::path(path).replace_extension(".bin");
      files_.emplace(path.extension() == ".idx" ? tokens : path, "");
    } else if (folders_.insert(fs::canonical(path)).second) {  // links may form a loop
      for (const fs::path& child : children(path, "*")) {
        add(child);
      }
    }
  }

  std::vector<fs::path> parts_;
  std::set<fs::path> folders_;
  std::set<std::pair<std::string, std::string>> files_;  // a path and a pattern of members
};

}  // namespace

fs::path user_path(const std::string& written, const fs::path& base) {
  const char* home = std::getenv("HOME");
  const bool at_home = written.starts_with("~/") && home != nullptr;
  fs::path path;
  // ".." stays, since after a link it does not cancel the name before it.
  for (const fs::path& part :
       fs::absolute(at_home ? home + written.substr(1) : (base / written).string())) {
    if (part != "." && !part.empty()) {
      path /= part;
    }
  }
  return path;
}

std::vector<SourceFile> matching_files(const fs::path& pattern) { return Matcher(pattern).files(); }

}  // namespace posweep
