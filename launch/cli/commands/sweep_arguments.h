#pragma once

#include <vector>

#include "launch/cli/command.h"
#include "launch/schedule/job.h"

// What the commands that take a sweep have in common.

namespace posweep {

/// SWEEP where `with_file`, then --out, --set and --only, then `more`.
std::vector<Argument> sweep_arguments(bool with_file, const std::vector<Argument>& more);

Argument retry_argument();
/// --threads, --expect-ranks and --retry-failed.
std::vector<Argument> training_arguments();

SweepSource source_of(const Invocation& given);
RunGraph read_graph(const Invocation& given, const SweepSource& source);

/// `posweep run` on the sweep that `source` gives.
int run_sweep(const Invocation& given, const std::function<SweepSource()>& source);

}  // namespace posweep
