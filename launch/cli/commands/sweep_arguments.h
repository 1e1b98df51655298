#pragma once

#include <vector>

#include "launch/cli/command.h"
#include "launch/schedule/job.h"

// What the commands that take a sweep have in common.

namespace posweep {

/// SWEEP where `with_file`, then --out, --set, --only and --retune, then `more`.
std::vector<Argument> sweep_arguments(bool with_file, const std::vector<Argument>& more);

Argument retry_argument();
Argument retrain_argument();
/// Those two, --threads and --expect-ranks.
std::vector<Argument> training_arguments();

SweepSource source_of(const Invocation& given);
/// With the folder's defaults. A new folder's depend on where it is to be trained.
TaskGraph read_graph(const Invocation& given, SweepSource source, bool gpus_have_bf16);

/// `posweep run` on the sweep that `source` gives.
int run_sweep(const Invocation& given, const std::function<SweepSource()>& source);

}  // namespace posweep
