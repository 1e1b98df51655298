#include "trainer/tools/interchange/new_folder.h"

#include "support/errors.h"
#include "support/leftovers.h"

namespace posweep {
namespace fs = std::filesystem;

NewFolder::NewFolder(fs::path path) : path_(std::move(path)) {
  remove_leftovers(path_);  // so that a command which was killed can be given again
  if (path_.empty() || (fs::exists(path_) && !(fs::is_directory(path_) && fs::is_empty(path_)))) {
    throw InputError("--out must name a new or empty folder, and '" + path_.string() +
                     "' is neither; nothing is overwritten");
  }
  created_ = fs::create_directories(path_);
}

NewFolder::~NewFolder() {
  if (kept_) {
    return;
  }
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    fs::remove(entry->path(), error);
  }
  if (created_) {
    fs::remove(path_, error);
  }
}

}  // namespace posweep
