#include "launch/migrate/format1.h"

#include <fmt/format.h>

#include <algorithm>

#include "launch/folder/tables.h"
#include "launch/migrate/run_list.h"
#include "support/files.h"
#include "support/progress.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

void reject_live_leases(const SweepFolder& folder) {
  for (const auto& [id, path] : folder.find_run_folders()) {
    if (const LeaseView lease = view_lease(RunFolder(folder.path() / path), this_process());
        lease.held) {
      throw InputError(
          {folder.path().string()},
          fmt::format("an earlier release is training here (process {} on {}), and this one must "
                      "first bring the folder to format {}. Let that job end or stop it; if it was "
                      "killed, try again in two minutes",
                      lease.holder.pid, lease.holder.host, kFolderFormat));
    }
  }
}

}  // namespace

FolderPlan convert_format_1(const SweepFolder& folder, DecisionLog& log) {
  const fs::path file = folder.path() / "runs.csv";
  if (!fs::exists(file)) {
    return {};
  }
  try {
    OldRunList old = read_old_run_list(file);
    // The decisions are made as a job would make them, from the results that are there.
    // Today's rule for adding seeds is another, so that is left out, and the seeds are taken as
    // found.
    FolderPlan as_found = old.plan;
    for (CellPlan& cell : as_found.cells) {
      cell.may_add_seeds = false;
    }
    RunTracker tracker(folder, as_found, {log, old.resolve, /*trusts_tables=*/true});
    const std::vector<std::string> listed = tracker.tables().keys("results.csv");
    std::set<std::string> ids(listed.begin(), listed.end());
    for (const auto& [id, path] : folder.find_run_folders()) {
      ids.insert(id);
    }
    tracker.decisions().keep_seeds(ids);
    const std::size_t finished = tracker.tables().finished_ids().size();
    const bool complete =
        std::ranges::all_of(tracker.current(), &RunView::finished, &CurrentRun::view);
    if (complete && finished == listed.size() &&
        std::ranges::any_of(old.plan.cells, &CellPlan::may_add_seeds)) {
      tracker.decisions().end_interims();
    }
    log = tracker.decisions().log();
    return std::move(old.plan);
  } catch (const InputError& error) {
    throw DamagedPlan(file, error.what());
  } catch (const std::out_of_range&) {
    throw DamagedPlan(file, "a rule lacks some of its parts");
  }
}

void migrate(const SweepFolder& folder) {
  if (folder.format() != 1) {
    return;
  }
  reject_live_leases(folder);
  const fs::path list = folder.path() / "runs.csv";
  try {
    StoredPlan stored{.folder = folder, .log = DecisionLog(folder.path())};
    DecisionLog written(folder.path(), DecisionLog::Mode::write);
    stored.plan = convert_format_1(folder, written);
    if (!stored.plan.cells.empty()) {
      write_file(folder.path() / "runs-format-1.csv", read_file(list));
      write_file(folder.plan_path(), plan_text(stored.plan));
      write_tables(stored, folder.path());  // they gain the keys of their losses
    }
  } catch (const DamagedPlan&) {
    if (folder.format() != 1) {
      return;  // another job has migrated it meanwhile, and written the new runs.csv
    }
    set_aside(list);
  }
  // Until this write, the folder is whole in format 1.
  folder.create(Config::map());
  say(fmt::format("{} now has format {}, which earlier releases cannot open",
                  folder.path().string(), kFolderFormat));
}

}  // namespace posweep
