#include "trainer/tools/interchange/gpt2.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/text.h"

namespace posweep {
namespace {

struct Names {
  std::string_view ours;
  std::string_view theirs;
};

constexpr std::array kNameParts = {
    Names{"embedding.", "wte."},
    Names{"encoding.table", "wpe.weight"},
    Names{"head.", "lm_head."},
    Names{"final_norm.", "ln_f."},
    Names{"blocks.", "h."},
    Names{"attention_norm.", "ln_1."},
    Names{"attention.qkv.", "attn.c_attn."},
    Names{"attention.out.", "attn.c_proj."},
    Names{"ffn_norm.", "ln_2."},
    Names{"ffn.up.", "mlp.c_fc."},
    Names{"ffn.down.", "mlp.c_proj."},
};

// An export takes the first that fits.
constexpr std::array kActivations = {
    Names{"gelu_tanh", "gelu_new"},  Names{"gelu_tanh", "gelu_pytorch_tanh"},
    Names{"gelu_tanh", "gelu_fast"}, Names{"gelu", "gelu"},
    Names{"relu", "relu"},           Names{"silu", "silu"},
    Names{"silu", "swish"},
};

const Names* activation_of(const RunSpec& spec) {
  return std::ranges::find(kActivations, spec.resolved.at("model").at("activation").scalar(),
                           &Names::ours);
}

/// `transformers` leaves out or sets to null what has its default.
Config without_nulls(const Config& config) {
  Config given = config;
  for (const auto& [key, value] : config.entries()) {
    if (value.is_null()) {
      given.erase(key);
    }
  }
  return given;
}

}  // namespace

std::string gpt2_name(const std::string& name) {
  std::string renamed = name;
  for (const auto& [ours, theirs] : kNameParts) {
    if (const std::size_t place = renamed.find(ours); place != std::string::npos) {
      renamed.replace(place, ours.size(), theirs);
    }
  }
  return renamed;
}

Config gpt2_config(const RunSpec& spec) {
  const ModelOptions& model = spec.model;
  return Config::map(
      {{"model_type", Config::text("gpt2")},
       {"n_positions", Config::integer(spec.seq_len)},
       {"n_layer", Config::integer(model.layers)},
       {"n_embd", Config::integer(model.width)},
       {"n_head", Config::integer(model.heads)},
       {"n_inner", Config::integer(model.ffn_width)},
       {"activation_function", Config::text(std::string(activation_of(spec)->theirs))},
       {"layer_norm_epsilon", Config::number(model.norm_eps)},
       {"scale_attn_weights", Config::flag(model.scale_scores)},
       {"embd_pdrop", Config::number(model.dropout)},
       {"resid_pdrop", Config::number(model.dropout)},
       {"attn_pdrop", Config::number(model.attention_dropout)}});
}

Gpt2Settings read_gpt2_config(const Config& config) {
  // It is never finished: a config.json holds many keys that do not concern us.
  Options options(without_nulls(config), "");
  if (const std::string type = options.text("model_type", "", ""); type != "gpt2") {
    options.reject("model_type", fmt::format("is {}; only gpt2 can be imported", quote(type)));
  }
  for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"}) {
    if (options.flag(key, false, "")) {
      options.reject(key, "is true, which posweep's model cannot do");
    }
  }
  const std::string function = options.text("activation_function", "gelu_new", "");
  const Names* activation = std::ranges::find(kActivations, function, &Names::theirs);
  if (activation == kActivations.end()) {
    options.reject("activation_function",
                   fmt::format("is {}, which posweep's model does not have", quote(function)));
  }
  // `transformers` also takes each size by the name that its other models use.
  const auto size = [&](const char* key, const char* alias, std::int64_t default_value) {
    const Range range = Range::between(1, 1 << 30);
    return options.integer(alias, options.integer(key, default_value, range, ""), range, "");
  };
  const std::int64_t width = size("n_embd", "hidden_size", 768);
  const Config model = Config::map(
      {{"layers", Config::integer(size("n_layer", "num_hidden_layers", 12))},
       {"width", Config::integer(width)},
       {"heads", Config::integer(size("n_head", "num_attention_heads", 12))},
       {"ffn_width", Config::integer(size("n_inner", "n_inner", 4 * width))},
       {"activation", Config::text(std::string(activation->ours))},
       {"norm_eps",
        Config::number(options.number("layer_norm_epsilon", 1e-5, Range::above(0), ""))},
       {"scale_scores", Config::flag(options.flag("scale_attn_weights", true, ""))},
       {"tie_embeddings", Config::flag(options.flag("tie_word_embeddings", true, ""))},
       {"scale_embeddings", Config::flag(false)}});
  const Config length = Config::integer(size("n_positions", "max_position_embeddings", 1024));
  return {Config::map({{"seq_len", length.located(config.where())},
                       {"encoding", Config::text("learned")},
                       {"model", model.located(config.where())}}),
          size("vocab_size", "vocab_size", 50257)};
}

}  // namespace posweep
