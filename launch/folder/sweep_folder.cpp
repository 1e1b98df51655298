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

constexpr const char* kMarkName = "posweep.json";
constexpr int kRunDepth = 3;  // below runs/DATASET/LENGTH/SIZE

/// As a crashed host may leave it: the start of a mark, or zeros.
bool is_cut_short(const std::string& text) {
  constexpr std::string_view kStart = "{\n  \"format\": ";
  const std::string written = text.substr(0, text.find('\0'));
  return kStart.starts_with(written) ||
         (written.starts_with(kStart) && written.find("\n}") == std::string::npos);
}

}  // namespace

std::string new_run_path(const ListedRun& run) {
  const CellName& name = run.cell->folder_name;
  const std::string rate =
      run.cell->folder_shows_lr ? fmt::format("-lr{}", run.lr().value_or(0)) : "";
  const auto level = [&](Axis axis) { return path_component(name.levels[axis]); };
  const std::string recipe = name.levels[Axis::recipe].empty() ? "" : level(Axis::recipe) + "-";
  // The id tells apart what the names do not.
  return fmt::format("runs/{}/len{}/{}/{}-{}{}{}-seed{}-{}", level(Axis::dataset),
                     level(Axis::seq_len), level(Axis::size), path_component(name.encoding), recipe,
                     level(Axis::budget), rate, run.seed, path_component(run.id));
}

Config SweepFolder::read_mark() const {
  std::error_code absent;
  if (!fs::exists(path_ / kMarkName, absent) || is_cut_short(read_file(path_ / kMarkName))) {
    return {};
  }
  try {
    Config mark = load_yaml(path_ / kMarkName);
    reject_newer_format(mark.at("format"), kFolderFormat);
    return mark;
  } catch (const InputError& error) {
    throw InputError(fmt::format(R"({}. A sweep's folder of this release has "format": {} here)",
                                 error.what(), kFolderFormat));
  }
}

std::int64_t SweepFolder::format() const {
  std::error_code absent;
  if (!fs::exists(path_ / kMarkName, absent)) {
    return 0;
  }
  if (const Config mark = read_mark(); !mark.is_null()) {
    return mark.at("format").as_integer("format");
  }
  return fs::exists(plan_path()) ? kFolderFormat : 1;
}

void SweepFolder::check_usable() const {
  fs::path nearest = fs::absolute(path_);
  while (!fs::exists(nearest)) {
    nearest = nearest.parent_path();
  }
  if (!fs::is_directory(nearest)) {
    throw InputError({nearest.string()}, "is a file; give --out a folder");
  }
  for (const char* name :
       {"results.csv", "curves.csv", "metrics.csv", "samples.csv", "settings.csv", kDistancesFile,
        kReportOptionsFile, "runs.csv", "plan.json", "decisions"}) {
    // In this order, since another job may be creating the folder: it writes the mark first.
    if (fs::exists(path_ / name) && !exists()) {
      throw InputError({(path_ / name).string()},
                       "was not written by a sweep, and would be replaced; give --out another "
                       "folder, or move the file");
    }
  }
  reject_foreign_report_files(path_);
  static_cast<void>(exists());
}

void SweepFolder::create(const Config& defaults) const {
  const Config mark =
      Config::map({{"format", Config::integer(kFolderFormat)}, {"defaults", defaults}});
  fs::create_directories(path_);
  if (!exists() || read_file(path_ / kMarkName) != mark.json()) {
    write_file(path_ / kMarkName, mark.json());
  }
}

std::optional<Config> SweepFolder::defaults() const {
  // `submit --dry-run` leaves only the mark and its scripts, and binds nobody.
  const auto has = [&](const char* name) { return fs::exists(path_ / name); };
  if (!exists() || !(has("plan.json") || has("runs.csv") || has("runs"))) {
    return std::nullopt;
  }
  if (format() == 1) {
    return Config::map();
  }
  const Config mark = read_mark();
  return mark.is_null() ? parse_plan(read_file(plan_path()), plan_path()).defaults
                        : mark.at("defaults");
}

std::optional<fs::file_time_type> SweepFolder::planned_at() const {
  std::error_code absent;
  const auto time = fs::last_write_time(plan_path(), absent);
  return absent == std::errc::no_such_file_or_directory ? std::nullopt : std::optional(time);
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

}  // namespace posweep
