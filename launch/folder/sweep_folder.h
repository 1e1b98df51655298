#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "launch/folder/run_list.h"
#include "trainer/run/run_folder.h"

namespace posweep {

/// Where a sweep's results go; docs/formats.md describes it.
class SweepFolder {
 public:
  explicit SweepFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Whether a sweep was started or submitted here. A newer format is an InputError.
  bool exists() const;
  /// Refuses a file, and a folder with files that are not ours to replace. Writes nothing.
  void check_usable() const;
  void create() const;

  /// The runs of the sweep that was last started here; empty before the first.
  RunList runs() const;
  /// When that list was written; empty where there is none.
  std::optional<std::filesystem::file_time_type> listed_at() const;
  void write_runs(const RunList& runs) const;

  RunFolder folder_of(const ListedRun& run) const { return RunFolder(path_ / run.folder); }
  /// Where runs with budgets on one trunk leave their shared steps.
  std::filesystem::path trunks() const { return path_ / "trunks"; }
  /// Every run folder on disk by its id, superseded ones included, relative to path().
  std::map<std::string, std::string> find_run_folders() const;
  /// Gives each run that has an id its folder: the one it has under any name, else a new path.
  void place(RunList& runs) const;

 private:
  std::filesystem::path path_;
};

/// Below the sweep's folder, for a run that has none yet.
std::string new_run_path(const ListedRun& run, const CellName& name);

}  // namespace posweep
