#pragma once

#include <map>
#include <string>
#include <vector>

#include "launch/sweep/plan.h"

namespace posweep {

/// A run that was trained in the folder, and that a plan no longer has.
struct SupersededRun {
  enum class Cause : std::uint8_t {
    edit,
    tuning,   // it returns if a new search comes to its settings
    release,  // its settings and data are the same, but posweep now gives them another id
  };

  std::string id;
  std::string folder;
  std::string reason;
  Cause cause = Cause::edit;
};

/// Those of `folders`, by id, that are not among the tracker's runs.
std::vector<SupersededRun> find_superseded(const Plan& plan, RunTracker& tracker,
                                           std::map<std::string, std::string> folders);

/// One line for each reason: "12 earlier runs are superseded: train.lr changed from ...".
std::vector<std::string> summarise(const std::vector<SupersededRun>& runs);

}  // namespace posweep
