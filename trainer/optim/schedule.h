#pragma once

#include <cstdint>

#include "trainer/optim/options.h"

namespace posweep {

/// The learning rate of a step, which counts from 1 to `steps`.
double learning_rate(const OptimizerOptions& options, std::int64_t step, std::int64_t steps);

}  // namespace posweep
