#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/step/options.h"

namespace posweep {

inline constexpr double kMaxLength = 1 << 20;

struct SampleOptions {
  std::int64_t tokens = 0;
  std::string prompt;
  double temperature = 1;  // 0: always the likeliest token
  std::int64_t top_k = 0;  // 0: all
};

struct ProbeOptions {
  std::int64_t steps = 0;
  std::int64_t batch_tokens = 0;
  double lr = 0;
};

struct EvalOptions {
  std::int64_t every = 0;  // 0: ten times a run
  std::int64_t max_tokens = 0;
  std::int64_t curve_tokens = 0;
  std::int64_t stride = 0;    // 0: the window's length
  bool slide_longer = false;  // eval.stride is auto: see extrapolation.h
  bool test = false;
  std::vector<std::int64_t> lengths;  // further window lengths, scored at the end
  // Each analysis is off while its count is 0.
  std::int64_t position_segments = 0;
  std::int64_t shuffle_draws = 0;
  std::int64_t needles = 0;  // at each length
  ProbeOptions probe;
  SampleOptions sample;
  std::int64_t problems = 0;                // of each size, on a generated task
  std::vector<std::int64_t> problem_sizes;  // none: spread over what the task allows

  std::int64_t steps_between_points(std::int64_t steps) const {
    return every > 0 ? every : (steps + 9) / 10;
  }
};

EvalOptions read_eval_options(Options& options, std::int64_t seq_len, Objective objective);

}  // namespace posweep
