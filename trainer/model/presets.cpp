#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/model/options.h"

namespace posweep {
namespace {

struct Preset {
  const char* name;
  const char* settings;
};

// Up to 25m, a name gives the non-embedding parameters. From 125m on the names and shapes are
// GPT-3's as Haviv et al. (2022) used them, and count a GPT-2 token table too.
constexpr std::array kPresets = {
    Preset{"100k", "model: {layers: 2, width: 64, heads: 2}"},
    Preset{"300k", "model: {layers: 3, width: 96, heads: 3}"},
    Preset{"1m", "model: {layers: 5, width: 128, heads: 4}"},
    Preset{"3m", "model: {layers: 4, width: 256, heads: 4}"},
    Preset{"10m", "model: {layers: 6, width: 384, heads: 6}"},
    Preset{"25m", "model: {layers: 8, width: 512, heads: 8}"},
    Preset{"125m", "model: {layers: 12, width: 768, heads: 12}"},
    Preset{"350m", "model: {layers: 24, width: 1024, heads: 16}"},
    Preset{"760m", "model: {layers: 24, width: 1536, heads: 16}"},
    Preset{"1.3b", "model: {layers: 24, width: 2048, heads: 32}"},
    // Baevski and Auli (2019), for word-level WikiText-103.
    Preset{"baevski-247m", R"(
      model: {layers: 16, width: 1024, heads: 8, activation: relu, final_norm: false, init: fairseq,
              dropout: 0.3, attention_dropout: 0.1, activation_dropout: 0.1,
              adaptive_cutoffs: [20000, 60000], adaptive_dropout: 0.2}
      train: {optimizer: nesterov, lr: 1, steps: 286000, warmup: 16000, final_lr_ratio: 1e-4,
              batch_tokens: 73728, clip: 0.1, weight_decay: 0})"},
};

}  // namespace

std::optional<Config> find_preset(const std::string& name) {
  const auto* preset = std::ranges::find(kPresets, lowercase(name), &Preset::name);
  if (preset == kPresets.end()) {
    return std::nullopt;
  }
  return parse_yaml(preset->settings, std::string("preset ") + preset->name);
}

std::optional<Config> find_recipe(const std::string& name, std::int64_t width, std::int64_t heads) {
  const auto settings = [&](const std::string& text) { return parse_yaml(text, "recipe " + name); };
  if (lowercase(name) == "gpt2") {
    return settings("model: {activation: gelu_tanh, scale_embeddings: false}");
  }
  // Three matrices at 8/3 of the width hold as many weights as two at four times.
  const Config llama = settings(fmt::format(R"(
      model: {{norm: rmsnorm, activation: swiglu, ffn_width: {}, bias: false,
               tie_embeddings: false, scale_embeddings: false}}
      train: {{weight_decay: 0.1}})",
                                            round_up(divide_up(8 * width, 3), 8)));
  if (lowercase(name) != "modern") {
    return lowercase(name) == "llama" ? std::optional(llama) : std::nullopt;
  }
  std::int64_t groups = std::max<std::int64_t>(1, heads / 2);
  while (heads % groups != 0) {
    --groups;
  }
  return llama.merged_with(settings(fmt::format(
      "{{model: {{qk_norm: true, kv_heads: {}, document_mask: true}}, train: {{optimizer: muon}}}}",
      groups)));
}

std::vector<std::string> recipe_names() { return {"gpt2", "llama", "modern"}; }

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) {
    names.emplace_back(preset.name);
  }
  return names;
}

}  // namespace posweep
