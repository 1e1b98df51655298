#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "trainer/run/run.h"

namespace posweep {

struct Speed {
  std::vector<double> step_seconds;  // without the warm-up
  double tokens_per_second = 0;      // at the median step
  double flops_per_token = 0;
  double peak_bytes = 0;       // of this rank: on a GPU its tensors, else the whole process
  double estimated_bytes = 0;  // the plan's figure for that
  std::optional<double> mfu;   // where the device's peak rate is known
  bool gpu = false;
  Config execution;
};

inline constexpr std::int64_t kGpt2Vocabulary = 50'257;

/// A size preset at the length, batch and precision that people train it with on a GPU.
Config gpu_shape(const std::string& preset, bool bf16);

std::shared_ptr<const Dataset> random_tokens(std::int64_t vocabulary_size, std::int64_t count);

/// Times `steps` steps of train_run() on random tokens, in a folder that it removes again.
/// `settings` are a run's, without a budget. Only rank 0 gets the times. With a `trace`, it takes
/// two more steps under PyTorch's profiler, and writes that file in Chrome's trace format.
Speed measure_speed(const Config& settings, std::int64_t vocabulary_size, std::int64_t steps,
                    const Resources& resources, Communicator& group, const std::string& trace = "");

/// The best FLOP/s of a square product, 2048 or else 8192 wide, on the device and in the precision
/// of `spec`.
double measure_matrix_rate(const RunSpec& spec, const Resources& resources, bool small);

}  // namespace posweep
