#pragma once

#include <map>
#include <string>

#include "launch/sweep/plan.h"

namespace posweep {

/// Makes the plan that of its folder, after any migration, and says which runs leave the tables.
/// Unless `retrain`, it refuses where the cause is a new release and not the user's edit.
/// Returns the folders, by id, of those that may return once tuning has ended.
std::map<std::string, std::string> adopt_plan(const Plan& plan, bool retrain);

/// After training: says which of those runs have not returned, and what was chosen instead.
void report_changed_choices(const Plan& plan, const std::map<std::string, std::string>& folders);

/// Lets the selected runs that were given up be tried again.
void reset_crash_counts(const Plan& plan);

}  // namespace posweep
