#pragma once

#include <cstdint>

#include "trainer/optim/options.h"

namespace posweep {

std::int64_t warmup_steps(const OptimizerOptions& options, std::int64_t steps);
/// The last step before the rate falls.
std::int64_t decay_start(const OptimizerOptions& options, std::int64_t steps);

/// The learning rate of a step, which counts from 1 to `steps`.
double learning_rate(const OptimizerOptions& options, std::int64_t step, std::int64_t steps);

}  // namespace posweep
