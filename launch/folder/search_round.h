#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/measure.h"
#include "launch/folder/decision_log.h"
#include "launch/folder/listed_run.h"

namespace posweep {

/// A run's value: empty until it has finished, infinite if it diverged or was abandoned, and NaN if
/// it has none.
using RunResult =
    std::function<std::optional<Metric>(const ListedRun& run, const Measure& measure)>;

/// Two metrics of a RunResult that no table has; see halfway_loss() and RunState::step_seconds.
inline constexpr const char* kHalfwayLoss = "halfway loss";
inline constexpr const char* kStepSeconds = "step seconds";

/// Where one of a cell's searches stands.
struct SearchState {
  const CellPlan& cell;
  Task::Kind kind = Task::Kind::trial;
  const std::vector<ListedRun>& trials;  // of all kinds, all finished
  const Overrides& speed;                // which its timing run measured
  std::optional<Overrides> incumbent;    // the choice that a challenge or a larger size starts from
};

/// How many trials a challenge may add to these.
std::size_t challenge_limit(const CellPlan& cell, const std::vector<ListedRun>& trials);

/// Its next trials, or its choice. Empty where the trials cannot be given ids yet.
std::optional<Decision> decide_round(const SearchState& search, const RunResult& result,
                                     const std::function<ResolvedRuns(ResolvedRuns)>& resolve);

}  // namespace posweep
