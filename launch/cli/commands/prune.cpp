#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "launch/cli/command.h"
#include "launch/folder/stored_plan.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// A run's large files. Its small ones hold its results, and stay.
bool is_bulky(const fs::path& file) {
  return file.extension() == ".h5" || file.stem().extension() == ".h5" ||  // or .h5.damaged
         file.filename().string().starts_with("events.out.tfevents.");
}

/// Follows no link, so that nothing outside the sweep's folder is deleted.
void add_bulky_files(const SweepFolder& sweep, const fs::path& below, std::set<fs::path>& files) {
  std::error_code absent;
  if (fs::canonical(sweep.path() / below, absent) != fs::canonical(sweep.path()) / below) {
    return;
  }
  for (const auto& entry : fs::recursive_directory_iterator(sweep.path() / below)) {
    if (!entry.is_symlink() && entry.is_regular_file() && is_bulky(entry.path())) {
      files.insert(entry.path());
    }
  }
}

/// The ids of the runs whose weights the sweep needs in order to finish: those that are unfinished
/// or still to be evaluated, and the parents of those.
std::set<std::string> ids_in_use(RunTracker& tracker) {
  std::set<std::string> ids;
  for (const CurrentRun& row : tracker.current()) {
    if (!row.view.settled()) {
      ids.insert({row.run.id, row.run.parent_id});
    }
  }
  return ids;
}

std::set<fs::path> files_to_prune(const SweepFolder& folder) {
  const StoredPlan stored = open_plan(folder);
  if (stored.plan.cells.empty()) {
    throw InputError({folder.path().string()},
                     "no sweep has started here; give the folder that `posweep run` wrote");
  }
  RunTracker tracker = stored.reader();
  const std::set<std::string> in_use = ids_in_use(tracker);
  std::set<fs::path> files;
  for (const auto& [id, path] : folder.find_run_folders()) {
    if (view_lease(RunFolder(folder.path() / path), this_process()).held) {
      throw InputError({folder.path().string()}, "a job is training here; prune when it has ended");
    }
    if (!in_use.contains(id)) {
      add_bulky_files(folder, path, files);
    }
  }
  if (in_use.empty()) {
    add_bulky_files(folder, folder.trunks().filename(), files);
  }
  return files;
}

int prune(const Invocation& given) {
  const bool dry = given.has("--dry-run");
  const std::set<fs::path> files = files_to_prune(SweepFolder(given.text("DIR")));
  double bytes = 0;
  for (const fs::path& file : files) {
    bytes += static_cast<double>(fs::file_size(file));
    if (dry) {
      fmt::print("{}\n", file.string());
    } else {
      fs::remove(file);
    }
  }
  fmt::print("{} {} files, {}\n", dry ? "would delete" : "deleted", files.size(),
             human_bytes(bytes));
  return kExitDone;
}

}  // namespace

Command prune_command() {
  return {
      .name = "prune",
      .summary = "Delete the weights and other large files that tables and verdicts do not need",
      .arguments = {{.name = "DIR", .help = "A sweep's folder", .required = true},
                    {"--dry-run", "", "Only list them"}},
      .run = prune};
}

}  // namespace posweep
