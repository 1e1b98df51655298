#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "launch/folder/listed_run.h"
#include "trainer/run/run_folder.h"

namespace posweep {

/// Where a sweep's results go; docs/formats.md describes it.
class SweepFolder {
 public:
  explicit SweepFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// 0 unless a sweep was started or submitted here. A newer format is an InputError.
  std::int64_t format() const;
  bool exists() const { return format() > 0; }
  /// Refuses a file, and a folder with files that are not ours to replace. Writes nothing.
  void check_usable() const;
  /// Writes posweep.json, with today's format and these defaults.
  void create(const Config& defaults) const;
  /// The defaults that its sweep began with; empty where none has begun.
  std::optional<Config> defaults() const;

  std::filesystem::path plan_path() const { return path_ / "plan.json"; }
  /// When the plan was written; empty where there is none.
  std::optional<std::filesystem::file_time_type> planned_at() const;

  /// Where runs with budgets on one trunk leave their shared steps.
  std::filesystem::path trunks() const { return path_ / "trunks"; }
  /// Every run folder on disk by its id, superseded ones included, relative to path().
  std::map<std::string, std::string> find_run_folders() const;

 private:
  /// Null where it is absent, or cut short.
  Config read_mark() const;

  std::filesystem::path path_;
};

/// Below the sweep's folder, for a run that has none yet. No file stores this path, and each name
/// in it is made harmless, so a folder that came from someone else cannot lead outside itself.
std::string new_run_path(const ListedRun& run);

}  // namespace posweep
