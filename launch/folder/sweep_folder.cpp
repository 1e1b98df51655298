#include "launch/folder/sweep_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/report_files.h"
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

Config mark() { return Config::map({{"format", Config::integer(kFolderFormat)}}); }

/// As a crashed host may leave it: the start of a mark, or zeros.
bool is_cut_short(const std::string& text) {
  return text != mark().json() && mark().json().starts_with(text.substr(0, text.find('\0')));
}

}  // namespace

std::string new_run_path(const ListedRun& run, const CellName& name) {
  const std::string rate = run.rule->tuning_cell ? fmt::format("-lr{}", run.lr) : "";
  const auto level = [&](Axis axis) { return path_component(name.levels[axis]); };
  const std::string recipe = name.levels[Axis::recipe].empty() ? "" : level(Axis::recipe) + "-";
  // The id tells apart what the names do not.
  return fmt::format("runs/{}/len{}/{}/{}-{}{}{}-seed{}-{}", level(Axis::dataset),
                     level(Axis::seq_len), level(Axis::size), path_component(name.encoding), recipe,
                     level(Axis::budget), rate, run.seed, run.id);
}

bool SweepFolder::exists() const {
  std::error_code absent;
  if (!fs::exists(path_ / kMarkName, absent)) {
    return false;
  }
  if (!is_cut_short(read_file(path_ / kMarkName))) {
    try {
      refuse_newer_format(load_yaml(path_ / kMarkName).at("format"), kFolderFormat);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}. A sweep's folder of this release has {} in this file",
                                   error.what(), mark().canonical()));
    }
  }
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
                           "settings.csv", kDistancesFile, kReportOptionsFile, kListName}) {
    // In this order, since another job may be creating the folder: it writes the mark first.
    if (fs::exists(path_ / name) && !exists()) {
      throw InputError({(path_ / name).string()},
                       "was not written by a sweep, and would be replaced; give --out another "
                       "folder, or move the file");
    }
  }
  refuse_foreign_report_files(path_);
  static_cast<void>(exists());
}

void SweepFolder::create() const {
  fs::create_directories(path_);
  if (!exists() || is_cut_short(read_file(path_ / kMarkName))) {
    write_file(path_ / kMarkName, mark().json());
  }
}

RunList SweepFolder::runs() const {
  const fs::path file = path_ / kListName;
  return exists() && fs::exists(file) ? parse_run_list(read_file(file), file.string()) : RunList();
}

std::optional<fs::file_time_type> SweepFolder::listed_at() const {
  std::error_code absent;
  const auto time = fs::last_write_time(path_ / kListName, absent);
  return absent == std::errc::no_such_file_or_directory ? std::nullopt : std::optional(time);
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
    run.folder =
        run.id.empty() ? "" : folders.emplace(run.id, new_run_path(run, run.name)).first->second;
  }
}

}  // namespace posweep
