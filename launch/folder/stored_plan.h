#pragma once

#include "launch/folder/tracker.h"

namespace posweep {

/// The sweep that was last started in a folder, and what has been decided for it.
struct StoredPlan {
  SweepFolder folder;
  FolderPlan plan;  // without cells where no sweep has started
  DecisionLog log;  // a preview

  /// For `status` and the tables, which decide nothing.
  RunTracker reader() const { return {folder, plan, {.log = log, .trusts_tables = true}}; }
};

/// Converts format 1 in memory, and writes nothing. May throw a DamagedPlan.
StoredPlan open_plan(const SweepFolder& folder);
/// The same, for a command that is about to replace the plan: a damaged one counts as absent.
StoredPlan open_plan_if_whole(const SweepFolder& folder);

/// Keeps a copy of a damaged plan with the suffix .damaged, and warns of it.
void set_aside(const std::filesystem::path& file);

}  // namespace posweep
