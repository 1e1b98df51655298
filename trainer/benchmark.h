#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/run.h"

namespace posweep {

struct Speed {
  std::vector<double> step_seconds;  // without the warm-up
  double tokens_per_second = 0;      // at the median step
  double flops_per_token = 0;
  double peak_bytes = 0;       // of this rank: on a GPU its tensors, else the whole process
  double estimated_bytes = 0;  // what `plan` says of one rank with one thread
};

/// Times `steps` steps of train_run() on random tokens, in a folder that it removes again.
/// `settings` are a run's, without a budget.
Speed measure_speed(const Config& settings, std::int64_t vocabulary_size, std::int64_t steps,
                    const EncodingTable& encodings, const Resources& resources,
                    Communicator& group);

/// The best FLOP/s of a large matrix product, on the device and in the precision of `spec`.
double measure_matrix_rate(const RunSpec& spec, const Resources& resources);

}  // namespace posweep
