#pragma once

#include <set>
#include <string>
#include <vector>

#include "launch/folder/sweep_folder.h"

namespace posweep {

/// What earlier submissions to a folder still have in Slurm's queue.
struct Queued {
  std::set<std::string> keys;       // see submission_key()
  std::set<std::string> cancelled;  // keys whose job is still winding up
  std::vector<std::string> arrays;
};

/// Warns of jobs that are held.
Queued find_queued(const SweepFolder& folder);

/// Such jobs could not open the folder after its migration.
void reject_queued_jobs_of_format_1(const SweepFolder& folder);

}  // namespace posweep
