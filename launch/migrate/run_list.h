#pragma once

#include <filesystem>

#include "launch/folder/cell_plan.h"

namespace posweep {

/// What a runs.csv of format 1 says, as ca2c569 or ba8a3ce wrote it.
struct OldRunList {
  FolderPlan plan;
  Resolver resolve;  // from the file alone
};

/// Any fault is an InputError.
OldRunList read_old_run_list(const std::filesystem::path& file);

}  // namespace posweep
