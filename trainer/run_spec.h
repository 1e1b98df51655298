#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "datasets/dataset.h"
#include "encodings/table.h"
#include "support/config.h"
#include "support/options.h"

namespace posweep {

enum class NormKind : std::uint8_t { layer, rms };
enum class NormPlace : std::uint8_t { pre, post, both };
enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu, geglu, swiglu };
enum class InitScheme : std::uint8_t { gpt2, pytorch, fairseq, t5 };

struct ModelOptions {
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t ffn_width = 0;
  NormKind norm = NormKind::layer;
  NormPlace norm_place = NormPlace::pre;
  double norm_eps = 0;
  bool final_norm = true;
  Activation activation = Activation::gelu;
  bool bias = true;
  bool tie_embeddings = true;
  bool scale_embeddings = true;
  bool scale_scores = true;
  double dropout = 0;
  double attention_dropout = 0;
  double activation_dropout = 0;
  InitScheme init = InitScheme::gpt2;
  double init_std = 0;
  std::vector<std::int64_t> adaptive_cutoffs;
  double adaptive_factor = 0;
  double adaptive_dropout = 0;
};

enum class BudgetUnit : std::uint8_t { steps, tokens, tokens_per_param };
enum class Decay : std::uint8_t { cosine, linear, constant };
enum class OptimizerKind : std::uint8_t { adamw, nesterov };
enum class Precision : std::uint8_t { float32, bf16 };
enum class Objective : std::uint8_t { causal, masked };

struct TrainOptions {
  Objective objective = Objective::causal;
  double mask_rate = 0;
  BudgetUnit budget_unit = BudgetUnit::steps;
  double budget = 0;
  std::int64_t batch_tokens = 0;
  OptimizerKind optimizer = OptimizerKind::adamw;
  double lr = 0;
  Decay decay = Decay::cosine;
  double warmup = 0;  // below 1 a share of the steps, else steps
  double final_lr_ratio = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0;  // 0: none
  Precision precision = Precision::float32;
  // These change how the numbers are computed, not what they are.
  std::int64_t micro_batch = 0;  // sequences; 0: automatic
  bool fused_kernels = true;
  bool recompute = false;
  bool deterministic = false;
};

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
  std::int64_t stride = 0;  // 0: the window's length
  bool test = false;
  std::vector<std::int64_t> lengths;  // further window lengths, scored at the end
  // Each analysis is off while its count is 0.
  std::int64_t position_segments = 0;
  std::int64_t shuffle_draws = 0;
  ProbeOptions probe;
  SampleOptions sample;
  std::int64_t problems = 0;                // of each size, on a generated task
  std::vector<std::int64_t> problem_sizes;  // none: spread over what the task allows

  std::int64_t steps_between_points(std::int64_t steps) const {
    return every > 0 ? every : (steps + 9) / 10;
  }
};

enum class Keep : std::uint8_t { weights, last, all, none };

struct CheckpointOptions {
  std::int64_t every = 0;  // 0: by the timer alone
  double minutes = 0;
  Keep keep = Keep::weights;
};

struct ParallelOptions {
  std::int64_t ranks_per_run = 1;
  double timeout_seconds = 0;
  bool shard_optimizer = false;
};

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };

/// Everything about one run but its data and its names, checked.
struct RunSpec {
  std::int64_t seed = 0;
  std::int64_t seq_len = 0;
  DeviceChoice device = DeviceChoice::automatic;
  ModelOptions model;
  TrainOptions train;
  EvalOptions eval;
  CheckpointOptions checkpoint;
  ParallelOptions parallel;

  /// Every key, defaults included; read_run_spec reads it back. Its `encoding` builds the encoding.
  Config resolved;
  /// The keys that change the weights and differ from their defaults.
  Config identity;
  /// Likewise for the final evaluation.
  Config evaluation_identity;
  /// Set where the encoding reads the dataset's position ids.
  std::optional<PositionIdLimits> position_id_limits;
  bool encoding_works_on_blocks = false;

  ModelShape shape() const;
};

/// `settings` is a map of seed, seq_len, device, encoding (a map: `type` and that type's options),
/// model, train, eval, checkpoint and parallel, each with single values. Writes nothing.
RunSpec read_run_spec(const Config& settings, const EncodingTable& encodings);

/// The keys of the sections model, train, eval, checkpoint and parallel.
std::map<std::string, std::vector<OptionInfo>> run_option_help();

/// 12 hexadecimal digits that stand for the weights this run ends with.
std::string run_id(const RunSpec& spec, const std::string& data_fingerprint);

/// The settings that a preset such as "125m" stands for: a map of `model` and maybe `train`.
/// Ignores case.
std::optional<Config> find_preset(const std::string& name);
std::vector<std::string> preset_names();

}  // namespace posweep
