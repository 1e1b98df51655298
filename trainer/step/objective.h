#pragma once

#include <cstdint>

#include "datasets/dataset.h"
#include "trainer/step/options.h"

namespace posweep {

/// Samples `first` to `first + count` of the run's training order, as its objective poses them.
Batch objective_batch(const StepSpec& spec, const Dataset& dataset, std::int64_t first,
                      std::int64_t count);

/// Poses whole rows of windows that do not overlap, `window_length` apart, for the masked
/// objective. What is hidden depends on a token's offset in the split alone, so that every run and
/// every length scores the same tokens.
void mask_windows(Batch& batch, std::int64_t window_length, double rate,
                  std::int64_t vocabulary_size);

/// Whether mask_windows() makes a target of any of a split's first `tokens`.
bool masks_any(std::int64_t tokens, double rate);

}  // namespace posweep
