#pragma once

#include <string>

#include "launch/sweep/plan.h"

namespace posweep {

/// Sees whether a job's folder is still there, and still its sweep's.
class FolderWatch {
 public:
  explicit FolderWatch(const Plan& plan) : plan_(plan) {}

  /// Why the job must take no further run: the folder is gone, or a later job asks for another
  /// evaluation of its runs, and the two would undo each other's work. Else empty.
  std::string reason_to_leave();

 private:
  const Plan& plan_;
  std::optional<std::filesystem::file_time_type> seen_;
  std::string reason_;
};

/// Whether the folder's tables are those of this plan, and not of a sweep that started later.
bool has_tables(const Plan& plan);

}  // namespace posweep
