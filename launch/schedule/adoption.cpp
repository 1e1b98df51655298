#include "launch/schedule/adoption.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/report_files.h"
#include "launch/folder/tables.h"
#include "launch/migrate/format1.h"
#include "launch/schedule/sweep_progress.h"
#include "launch/sweep/superseded.h"
#include "support/files.h"

namespace posweep {
namespace {

using Cause = SupersededRun::Cause;

void announce_superseded(const std::vector<SupersededRun>& superseded) {
  for (const std::string& line : summarise(superseded)) {
    say(line + ". Their folders stay on disk, but they leave the tables");
  }
}

void store_plan(const Plan& plan) {
  const std::filesystem::path file = plan.folder.plan_path();
  const std::string text = plan_text(plan.stored);
  if (plan.folder.planned_at()) {
    const std::string before = read_file(file);
    if (before == text) {
      return;
    }
    try {
      parse_plan(before, file);
    } catch (const DamagedPlan&) {
      set_aside(file);
    }
  }
  write_file(file, text);
}

}  // namespace

std::map<std::string, std::string> adopt_plan(const Plan& plan, bool retrain) {
  const SweepFolder& folder = plan.folder;
  std::ranges::for_each(plan.warnings, warn);
  RunTracker preview = plan.preview();
  const std::vector<SupersededRun> superseded = find_superseded(plan, preview, plan.started);
  if (const auto by_release = std::ranges::count(superseded, Cause::release, &SupersededRun::cause);
      by_release > 0 && !retrain) {
    throw InputError(
        {folder.path().string()},
        fmt::format("this release of posweep computes {} of the runs here differently, so their "
                    "results would leave the tables; see CHANGELOG.md. --retrain trains them anew",
                    by_release));
  }
  migrate(folder);
  announce_superseded(superseded);
  folder.create(plan.stored.defaults);
  if (!superseded.empty()) {
    remove_report(folder.path());  // it speaks of the runs that are leaving
  }
  store_report_options(folder.path(), plan.sweep.name, plan.sweep.report);
  keep_sweep_source(plan.sweep.source, folder.path());
  DecisionLog log(folder.path(), DecisionLog::Mode::write);
  plan.begin_tuning_anew(log);
  RunTracker tracker = plan.tracker();
  plan.keep_started_seeds(tracker.decisions());
  tracker.current();  // stores what is due, so that readers of the new plan find all ids
  store_plan(plan);
  rebuild_tables(folder);

  std::map<std::string, std::string> may_return;
  for (const SupersededRun& run : superseded) {
    if (run.cause == Cause::tuning) {
      may_return[run.id] = run.folder;
    }
  }
  return may_return;
}

void report_changed_choices(const Plan& plan, const std::map<std::string, std::string>& folders) {
  RunTracker tracker = plan.tracker();
  std::vector<SupersededRun> superseded = find_superseded(plan, tracker, folders);
  std::erase_if(superseded, [](const SupersededRun& run) { return run.cause == Cause::tuning; });
  announce_superseded(superseded);
}

void reset_crash_counts(const Plan& plan) {
  RunTracker tracker = plan.preview();
  for (const CurrentRun& row : selected_rows(plan, tracker)) {
    if (!row.folder.empty()) {
      reset_crash_count(tracker.folder_of(row.run));
    }
  }
}

}  // namespace posweep
