#include "analysis/figures/gnuplot.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/files.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr int kCommandNotFound = 127;

/// Where files are drawn, so that each appears whole.
class Studio {
 public:
  explicit Studio(const std::filesystem::path& parent) {
    std::string pattern = parent / ".drawing-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot write in " + parent.string());
    }
    path_ = pattern;
  }
  Studio(const Studio&) = delete;
  Studio& operator=(const Studio&) = delete;
  ~Studio() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Returns what went wrong, or an empty text.
std::string run_gnuplot(const std::filesystem::path& folder,
                        const std::vector<std::string>& scripts) {
  std::vector<std::string> words = {"/bin/sh", "-c",
                                    R"(cd "$0" && exec gnuplot -d "$@" </dev/null >log 2>&1)",
                                    std::filesystem::absolute(folder)};
  words.insert(words.end(), scripts.begin(), scripts.end());
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) {
    arguments[i] = words[i].data();
  }
  pid_t child = 0;
  int error = posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
  int status = 0;
  while (error == 0 && waitpid(child, &status, 0) < 0) {
    error = errno == EINTR ? 0 : errno;
  }
  if (error != 0) {
    return "gnuplot could not be run: " + std::generic_category().message(error);
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == kCommandNotFound) {
    return "gnuplot is not installed; its scripts are in figures/";
  }
  return status == 0 ? ""
                     : "gnuplot failed: " + split(trim(read_file(folder / "log")), '\n').back();
}

}  // namespace

std::string draw(std::vector<Figure>& figures, const std::filesystem::path& folder) {
  const Studio studio(folder);
  std::vector<std::string> scripts;
  for (const Figure& figure : figures) {
    if (!figure.panels.empty()) {
      const FigureSource source = source_of(figure);
      append_to_file(studio.path() / scripts.emplace_back(figure.name + ".gp"), source.script);
      append_to_file(studio.path() / (figure.name + ".csv"), source.data);
    }
  }
  std::string problem = scripts.empty() ? "" : run_gnuplot(studio.path(), scripts);
  for (Figure& figure : figures) {
    if (problem.empty() && !figure.panels.empty()) {
      figure.svg = read_file(studio.path() / (figure.name + ".svg"));
    }
    for (const std::string suffix : {".gp", ".csv", ".svg", ".pdf"}) {
      const std::string file = figure.name + suffix;
      const bool whole = problem.empty() || suffix == ".gp" || suffix == ".csv";
      if (whole && std::filesystem::exists(studio.path() / file)) {
        std::filesystem::rename(studio.path() / file, folder / file);
      } else {
        std::filesystem::remove(folder / file);
      }
    }
  }
  return problem;
}

}  // namespace posweep::analysis
