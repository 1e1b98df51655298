#include "launch/folder/sweep_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/files.h"
#include "support/format_version.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

constexpr std::int64_t kFolderFormat = 1;
constexpr const char* kMarkName = "posweep.json";
constexpr const char* kListName = "runs.csv";
constexpr int kRunDepth = 3;  // below runs/DATASET/LENGTH/SIZE

std::string readable_path(const ListedRun& run) {
  const std::string rate = run.role == RunRole::plain ? "" : fmt::format("-lr{}", run.lr);
  const auto level = [&](Axis axis) { return path_component(run.name.levels[axis]); };
  // The id tells apart what further axes do.
  return fmt::format("runs/{}/len{}/{}/{}-{}{}-seed{}-{}", level(Axis::dataset),
                     level(Axis::seq_len), level(Axis::size), path_component(run.name.encoding),
                     level(Axis::budget), rate, run.seed, run.id);
}

}  // namespace

bool SweepFolder::exists() const {
  std::error_code absent;
  if (!fs::exists(path_ / kMarkName, absent)) {
    return false;
  }
  refuse_newer_format(load_yaml(path_ / kMarkName).at("format"), kFolderFormat);
  return true;
}

void SweepFolder::check_usable() const {
  fs::path nearest = fs::absolute(path_);
  while (!fs::exists(nearest)) {
    nearest = nearest.parent_path();
  }
  if (!fs::is_directory(nearest)) {
    throw InputError({nearest.string()}, "is a file; give --out a folder");
  }
  for (const char* name : {"results.csv", "curves.csv", "metrics.csv", "samples.csv",
                           "verdicts.csv", "agreement.csv", "report.html", kListName}) {
    // In this order, since another job may be creating the folder: it writes the mark first.
    if (fs::exists(path_ / name) && !exists()) {
      throw InputError({(path_ / name).string()},
                       "was not written by a sweep, and would be replaced; give --out another "
                       "folder, or move the file");
    }
  }
  static_cast<void>(exists());
}

void SweepFolder::create() const {
  fs::create_directories(path_);
  if (!exists()) {
    write_file(path_ / kMarkName, Config::map({{"format", Config::integer(kFolderFormat)}}).json());
  }
}

RunList SweepFolder::runs() const {
  const fs::path file = path_ / kListName;
  return exists() && fs::exists(file) ? parse_run_list(read_file(file), file.string()) : RunList();
}

void SweepFolder::write_runs(const RunList& runs) const {
  write_file(path_ / kListName, run_list_text(runs));
}

std::map<std::string, std::string> SweepFolder::find_run_folders() const {
  std::map<std::string, std::string> found;
  std::error_code absent;
  fs::recursive_directory_iterator entry(path_ / "runs",
                                         fs::directory_options::follow_directory_symlink, absent);
  for (; entry != fs::recursive_directory_iterator(); ++entry) {
    if (entry.depth() == kRunDepth) {
      entry.disable_recursion_pending();
      const std::string name = entry->path().filename().string();
      if (entry->is_directory()) {
        found.emplace(name.substr(name.rfind('-') + 1),
                      ("runs" / entry->path().lexically_relative(path_ / "runs")).string());
      }
    }
  }
  return found;
}

void SweepFolder::place(RunList& runs) const {
  std::map<std::string, std::string> folders = find_run_folders();
  // A job that is still running will use the paths that it listed, under its own names.
  for (const ListedRun& listed : this->runs()) {
    folders.emplace(listed.id, listed.folder);
  }
  for (ListedRun& run : runs) {
    run.folder = run.id.empty() ? "" : folders.emplace(run.id, readable_path(run)).first->second;
  }
}

}  // namespace posweep
