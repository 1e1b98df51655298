#pragma once

#include <cstdint>
#include <memory>

#include "support/options.h"

namespace posweep {

class UpdateRule;

inline constexpr double kMaxSteps = 999'999'999;

enum class Decay : std::uint8_t { cosine, linear, constant, wsd };

struct OptimizerOptions {
  std::shared_ptr<const UpdateRule> rule;
  double lr = 0;
  Decay decay = Decay::cosine;
  double warmup = 0;       // below 1 a share of the steps, else steps
  double decay_share = 0;  // of the steps, under wsd
  double final_lr_ratio = 0;
  double weight_decay = 0;
  double clip = 0;  // 0: none
};

inline constexpr double kDefaultLearningRate = 1e-3;

/// Reads its keys of the section `train`.
OptimizerOptions read_optimizer_options(Options& options);

}  // namespace posweep
