#pragma once

#include "datasets/dataset.h"

namespace posweep {

/// Rows of token 0 and ignored targets, with sample ids from `first` on.
inline Batch blank_batch(std::int64_t first, std::int64_t rows, std::int64_t length) {
  Batch batch{.rows = rows, .length = length};
  batch.inputs.assign(rows * length, 0);
  batch.targets.assign(rows * length, kIgnoredTarget);
  for (std::int64_t row = 0; row < rows; ++row) {
    batch.sample_ids.push_back(first + row);
  }
  return batch;
}

}  // namespace posweep
