#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "encodings/table.h"
#include "support/options.h"

namespace posweep {

enum class NormKind : std::uint8_t { layer, rms };
enum class NormPosition : std::uint8_t { pre, post, both };
enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu, geglu, swiglu };
enum class InitScheme : std::uint8_t { gpt2, pytorch, fairseq, t5 };

struct ModelOptions {
  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t ffn_width = 0;
  std::int64_t window = 0;  // 0: none
  bool document_mask = false;
  bool qk_norm = false;
  bool sinks = false;
  bool canon = false;
  NormKind norm = NormKind::layer;
  NormPosition norm_position = NormPosition::pre;
  double norm_eps = 0;
  bool final_norm = true;
  bool parallel_residual = false;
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
  double score_factor = 1;  // no option: muP sets it

  /// Of all heads side by side. It equals `width` unless `head_width` is given.
  std::int64_t attention_width() const { return heads * head_width; }
};

ModelOptions read_model_options(Options& options);

/// The shape at which muP's factors are 1.
struct MupBase {
  std::int64_t width = 0;
  std::int64_t layers = 0;
  /// The first rules left out an encoding's parameters, and folded the scores' scale into weights.
  bool covers_encodings = false;
};

/// The head width at which muP leaves scores their standard scale.
inline constexpr double kMupHeadWidth = 16;

/// The standard deviation of a token's embedding at the start, as the first block gets it.
double token_scale(const ModelOptions& model, const std::optional<MupBase>& mup);

/// All that a Transformer is built from, but the size of its vocabulary.
struct ModelSpec {
  ModelOptions options;
  ModelShape shape;
  Config encoding;  // resolved
  bool recompute = false;
  std::optional<MupBase> mup;
};

/// The settings that a preset such as "125m" stands for: a map of `model` and maybe `train`.
/// Ignores case.
std::optional<Config> find_preset(const std::string& name);
std::vector<std::string> preset_names();

/// The same for a recipe such as "llama", in a model of this width and number of heads.
std::optional<Config> find_recipe(const std::string& name, std::int64_t width, std::int64_t heads);
std::vector<std::string> recipe_names();

}  // namespace posweep
