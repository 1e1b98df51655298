#pragma once

#include <functional>
#include <optional>

#include "launch/folder/run_list.h"

namespace posweep {

enum class Decision : std::uint8_t { run, wait, skip };

/// A run's validation loss by its index: empty until it has finished, and infinite if it diverged.
using FinalLoss = std::function<std::optional<double>(std::size_t)>;

/// Gives the runs the gates that their roles call for.
RunList with_gates(RunList runs);

/// Reads only finished runs, so all jobs agree, and an answer other than `wait` is final. The rate
/// with the lowest validation loss passes, or the lowest rate if all diverged.
Decision decide(const Gate& gate, const ListedRun& run, const RunList& runs, const FinalLoss& loss);

}  // namespace posweep
