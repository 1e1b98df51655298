#pragma once

#include <cstdint>

#include "datasets/dataset.h"
#include "trainer/step/options.h"

namespace posweep {

/// Training samples [first, first + count) of the run, masked if its objective is masked.
Batch objective_batch(const StepSpec& spec, const Dataset& dataset, std::int64_t first,
                      std::int64_t count);

/// Masks a batch of disjoint evaluation windows that start `window_length` apart. The mask depends
/// only on a token's offset in the split, so that every run and length scores the same tokens.
void mask_windows(Batch& batch, std::int64_t window_length, double rate,
                  std::int64_t vocabulary_size);

/// Whether mask_windows() makes a target of any of a split's first `tokens`.
bool masks_any(std::int64_t tokens, double rate);

}  // namespace posweep
