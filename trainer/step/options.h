#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "trainer/device/choice.h"
#include "trainer/model/options.h"
#include "trainer/optim/options.h"

namespace posweep {

enum class BudgetUnit : std::uint8_t { steps, tokens, tokens_per_param, flops, minutes };
inline constexpr std::array kBudgetKeys = {"steps", "tokens", "tokens_per_param", "flops",
                                           "minutes"};
enum class Objective : std::uint8_t { causal, masked };
enum class KernelChoice : std::uint8_t { fused, library, plain };
inline constexpr std::array kKernelChoices = {"fused", "library", "plain"};

struct TrainOptions : OptimizerOptions {
  Objective objective = Objective::causal;
  double mask_rate = 0;
  BudgetUnit budget_unit = BudgetUnit::steps;
  double budget = 0;
  double step_seconds = 0;  // turns minutes into steps
  std::optional<double> give_up_above;
  std::int64_t batch_tokens = 0;
  Precision precision = Precision::float32;
  std::optional<MupBase> mup;
  // These change how the numbers are computed, not what they are.
  std::int64_t micro_batch = 0;  // sequences; 0: automatic
  KernelChoice kernels = KernelChoice::fused;
  bool recompute = false;
  bool deterministic = false;

  /// Such a run takes a few steps, only to measure `step_seconds`.
  bool is_timing() const { return budget_unit == BudgetUnit::minutes && step_seconds == 0; }
};

struct ParallelOptions {
  std::int64_t ranks_per_run = 1;
  double timeout_seconds = 0;
  bool shard_optimizer = false;
};

TrainOptions read_train_options(Options& options, std::int64_t seq_len);
ParallelOptions read_parallel_options(Options& options);

/// The part of a run's settings that its steps follow from.
struct StepSpec {
  std::int64_t seed = 0;
  std::int64_t seq_len = 0;
  std::int64_t inherited_tokens = 0;  // that the run which this one continues has trained on
  ModelOptions model;
  TrainOptions train;
  ParallelOptions parallel;
  Config encoding;  // resolved
  bool encoding_works_on_blocks = false;
  bool encoding_transforms = false;
  std::vector<std::int64_t> windows;  // by layer; 0 for none

  ModelShape shape() const;
  ModelSpec model_spec() const { return {model, shape(), encoding, train.recompute, train.mup}; }
};

}  // namespace posweep
