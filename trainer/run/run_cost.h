#pragma once

#include <cstdint>

#include "encodings/table.h"
#include "trainer/run/run_spec.h"

namespace posweep {

class Dataset;

struct RunCost {
  std::int64_t params = 0;
  std::int64_t non_embedding_params = 0;  // without token tables, the head and position tables
  std::int64_t steps = 0;
  std::int64_t tokens = 0;
  /// Forward and backward: 6 x (matrix weights, head included) + 6 x layers x length x width.
  double flops_per_token = 0;
  double memory_bytes = 0;      // the peak of one rank on CPU
  double checkpoint_bytes = 0;  // one with optimizer state
  double finished_bytes = 0;    // what a finished run keeps
};

/// Allocates no weights, so it is quick at any size. Without `data`, a row counts as one document.
RunCost run_cost(const RunSpec& spec, std::int64_t vocabulary_size, int threads = 1,
                 const Dataset* data = nullptr);

}  // namespace posweep
