#pragma once

#include "launch/folder/decision_log.h"
#include "launch/folder/sweep_folder.h"

// In format 1, runs.csv had a row for every run that might come, and each command worked the
// decisions out again. This folder has all that knows of it. It needs no sweep file, no data and
// none of the user's code, and it changes no run's folder.

namespace posweep {

/// The plan that the folder's runs.csv stands for. Appends to `log` the decisions that its results
/// had led to. May throw a DamagedPlan.
FolderPlan convert_format_1(const SweepFolder& folder, DecisionLog& log);

/// Brings a folder of format 1 to today's, and leaves any other alone. It can be killed at any
/// point and called again. Refuses while a run is being trained.
void migrate(const SweepFolder& folder);

}  // namespace posweep
