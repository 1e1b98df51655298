#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/folder/stored_plan.h"

namespace posweep {

/// Writes results.csv and the other tables of a sweep into `out`, from its run folders, while it
/// runs or after. Writes nothing where no sweep has started. Gives the reuse_warnings(), and
/// returns them.
std::vector<std::string> write_tables(const StoredPlan& stored, const std::filesystem::path& out);

/// The same, in the sweep's own folder.
std::vector<std::string> rebuild_tables(const SweepFolder& folder);

/// For commands that only read a sweep. Writes its tables into `out`, unless that would lose a
/// finished run that results.csv has. False, with a warning if need be, where it wrote none.
bool refresh_tables(const SweepFolder& folder, const std::filesystem::path& out);

/// Rebuilds the tables, and then the report. Returns the text for stdout.
std::string answer_of_sweep(const SweepFolder& folder);

}  // namespace posweep
