#pragma once

#include <cstdint>

#include "trainer/run/run.h"
#include "trainer/step/replicas.h"

// A second stage: it starts from another run's final weights, with a new optimizer and schedule.

namespace posweep {

/// Refuses, as an InputError, a child whose model cannot take the parent's weights.
void check_continuation(const RunSpec& parent, const RunSpec& child, std::int64_t vocabulary_size);

/// Overwrites the parameters that the parent has too. Returns the names of those that stay new, in
/// whole or in part.
std::vector<std::string> load_parent(const RunRequest& request, const Replicas& replicas);

}  // namespace posweep
