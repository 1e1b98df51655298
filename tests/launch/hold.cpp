// For LD_PRELOAD: holds a program when it reaches a file of a given name, so that a test can
// disturb it there at leisure. Hold in hold.py is the other side.
//
// HOLD_FOLDER names a folder. Its link `pattern` has the name to wait for, and `held-PID` keeps a
// process waiting for as long as both are there. Signal handlers and other threads go on meanwhile.
//
// Only the C library is used, since shells and Slurm's programs load this too.

#include <dlfcn.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Text = std::array<char, PATH_MAX>;

bool exists(const Text& path) {
  struct stat facts{};
  return ::lstat(path.data(), &facts) == 0;
}

void hold_at(const char* path) {
  const char* folder = std::getenv("HOLD_FOLDER");
  if (folder == nullptr) {
    return;
  }
  const int saved = errno;
  Text link{};
  Text mark{};
  Text pattern{};
  std::snprintf(link.data(), link.size(), "%s/pattern", folder);
  std::snprintf(mark.data(), mark.size(), "%s/held-%d", folder, ::getpid());
  const char* slash = std::strrchr(path, '/');
  if (::readlink(link.data(), pattern.data(), pattern.size() - 1) > 0 &&
      ::fnmatch(pattern.data(), slash == nullptr ? path : slash + 1, 0) == 0 &&
      ::symlink(path, mark.data()) == 0) {
    if (std::getenv("HOLD_FREEZES") != nullptr) {
      std::raise(SIGSTOP);
    }
    while (exists(link) && exists(mark)) {
      ::usleep(2000);
    }
  }
  errno = saved;
}

template <typename Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

// The labels take the C library's symbols without declaring its functions a second time.
int rename_and_hold(const char* from, const char* to) __asm__("rename");
int link_and_hold(const char* from, const char* to) __asm__("link");
std::FILE* open_and_hold(const char* path, const char* mode) __asm__("fopen");
std::FILE* open64_and_hold(const char* path, const char* mode) __asm__("fopen64");

/// Files are written under a pending name and then renamed, so each has two places to be held at.
int rename_and_hold(const char* from, const char* to) {
  hold_at(from);
  const int result = original<decltype(rename_and_hold)>("rename")(from, to);
  if (result == 0) {
    hold_at(to);
  }
  return result;
}

/// A decision appears by a link.
int link_and_hold(const char* from, const char* to) {
  const int result = original<decltype(link_and_hold)>("link")(from, to);
  if (result == 0) {
    hold_at(to);
  }
  return result;
}

std::FILE* open_and_hold(const char* path, const char* mode) {
  std::FILE* file = original<decltype(open_and_hold)>("fopen64")(path, mode);
  if (file != nullptr && mode[0] == 'w') {
    hold_at(path);
  }
  return file;
}

/// A std::ofstream opens its file with either, depending on how libstdc++ was built.
std::FILE* open64_and_hold(const char* path, const char* mode) { return open_and_hold(path, mode); }
