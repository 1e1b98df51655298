#include "trainer/tools/interchange/hugging_face.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "support/yaml.h"
#include "trainer/tools/interchange/gpt2.h"

namespace posweep {
namespace {

using Renames = std::vector<std::pair<std::string, std::string>>;

/// A model as all the classes take it: with its factors folded into its weights.
struct Source {
  const RunSpec& spec;
  const Transformer& model;
  NamedTensors tensors;
  Config rope;                 // resolved; null without one
  std::vector<bool> rotating;  // by layer

  std::int64_t head_width() const { return spec.model.width / spec.model.heads; }
  std::string block(std::int64_t layer, const std::string& rest) const {
    return fmt::format("blocks.{}.{}", layer, rest);
  }
};

/// What a class can hold. A key that no list has must be at its default, so that a new option is
/// never exported as if it were not set.
struct ModelClass {
  const char* name;
  const char* model;      // YAML: for a key of `model`, the values that it may have, or `any`
  const char* encodings;  // YAML: for a type, the options that may be set
  void (*convert)(Source&, Converted&);
};

constexpr const char* kAlwaysFree =
    "{layers: any, width: any, heads: any, ffn_width: any, norm_eps: any, tie_embeddings: any, "
    "scale_embeddings: any, scale_scores: any, dropout: any, attention_dropout: any, "
    "activation_dropout: any, init: any, init_std: any}";

NamedTensors renamed(const NamedTensors& tensors, const Renames& parts) {
  NamedTensors result;
  for (const auto& [ours, tensor] : tensors) {
    std::string name = ours;
    for (const auto& [from, to] : parts) {
      if (const std::size_t place = name.find(from); place != std::string::npos) {
        name.replace(place, from.size(), to);
      }
    }
    result[name] = tensor;
  }
  return result;
}

void add_zero_biases(NamedTensors& tensors) {
  for (const auto& [name, weight] : NamedTensors(tensors)) {
    if (name.starts_with("blocks.") || name.starts_with("final_norm.")) {
      tensors.emplace(name.substr(0, name.rfind('.')) + ".bias",
                      weight.new_zeros({weight.size(0)}));
    }
  }
}

/// Calls `change` on the weight and any bias whose names start with `prefix`, and their suffixes.
void for_both(const NamedTensors& tensors, const std::string& prefix,
              const std::function<void(const std::string&, const at::Tensor&)>& change) {
  for (const char* suffix : {"weight", "bias"}) {
    if (tensors.contains(prefix + suffix)) {
      change(suffix, at::Tensor(tensors.at(prefix + suffix)));
    }
  }
}

void fold_embedding_scale(Source& source) {
  const ModelOptions& model = source.spec.model;
  // A tied head would take the table's factor too, which the final norm undoes.
  const double scale = model.scale_embeddings ? std::sqrt(static_cast<double>(model.width)) : 1;
  source.tensors.at("embedding.weight").mul_(scale);
  for_both(source.tensors, "final_norm.", [&](const std::string&, const at::Tensor& values) {
    values.div_(model.tie_embeddings ? scale : 1);
  });
}

/// These classes always scale scores, and pair feature k with k + pairs.
void fold_into_queries_and_keys(Source& source) {
  const ModelOptions& model = source.spec.model;
  const std::int64_t width = source.head_width();
  at::Tensor order = at::arange(width);
  if (source.rope.is_map() && source.rope.at("layout").scalar() == "interleaved") {
    const auto rotated = static_cast<std::int64_t>(source.rope.at("fraction").as_number("") *
                                                   static_cast<double>(width)) /
                         2 * 2;
    order = at::cat(
        {order.slice(0, 0, rotated, 2), order.slice(0, 1, rotated, 2), order.slice(0, rotated)});
  }
  const double gain = model.scale_scores ? 1 : std::sqrt(static_cast<double>(width));
  const auto reorder = [&](const at::Tensor& rows, std::int64_t heads) {
    const at::Tensor by_head = rows.narrow(0, 0, heads * width).unflatten(0, {heads, width});
    by_head.copy_(by_head.index_select(1, order));
  };
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    for_both(source.tensors, source.block(layer, "attention.qkv."),
             [&](const std::string&, const at::Tensor& rows) {
               reorder(rows, model.heads + model.kv_heads);
               rows.narrow(0, 0, model.width).mul_(model.qk_norm ? 1 : gain);
             });
    if (model.qk_norm) {
      reorder(source.tensors.at(source.block(layer, "attention.query_norm.weight")).mul_(gain), 1);
      reorder(source.tensors.at(source.block(layer, "attention.key_norm.weight")), 1);
    }
  }
}

/// `transformers` refuses an integer where it wants a float.
Config as_float(double value) { return Config::verbatim(fmt::format("{:.16e}", value)); }

/// In the keys of transformers 4, which 5 reads too.
Config rope_config(const Source& source) {
  const Config& rope = source.rope;
  if (rope.is_null()) {
    return Config::map();
  }
  const std::string& scaling = rope.at("scaling").scalar();
  const double factor = rope.find("factor") == nullptr ? 1 : rope.at("factor").as_number("");
  const double rotated = 2 * std::floor(rope.at("fraction").as_number("") *
                                        static_cast<double>(source.head_width()) / 2);
  const double base = rope.at("base").as_number("") *
                      (scaling == "ntk" ? std::pow(factor, rotated / (rotated - 2)) : 1);
  Config config = Config::map({{"rope_theta", as_float(base)}});
  Config scaled = Config::map({{"rope_type", Config::text(scaling)}, {"factor", as_float(factor)}});
  if (scaling == "yarn" || scaling == "llama3") {
    scaled.set("original_max_position_embeddings", Config::integer(source.spec.seq_len));
    config.set("max_position_embeddings",
               Config::integer(std::llround(factor * static_cast<double>(source.spec.seq_len))));
  }
  if (scaling == "llama3") {
    scaled.set("low_freq_factor", as_float(1));
    scaled.set("high_freq_factor", as_float(4));
  }
  if (scaling != "none" && scaling != "ntk") {
    config.set("rope_scaling", scaled);
  }
  if (rope.at("keep").as_number("") < 1) {
    config.set("rope_scaling", Config::map({{"rope_type", Config::text("proportional")},
                                            {"partial_rotary_factor", rope.at("keep")}}));
  }
  return config;
}

Config common_config(const Source& source, const char* type) {
  const ModelOptions& model = source.spec.model;
  const std::map<Activation, const char*> activations = {
      {Activation::gelu, "gelu"}, {Activation::geglu, "gelu"}, {Activation::gelu_tanh, "gelu_new"},
      {Activation::relu, "relu"}, {Activation::silu, "silu"},  {Activation::swiglu, "silu"}};
  return Config::map({{"model_type", Config::text(type)},
                      {"num_hidden_layers", Config::integer(model.layers)},
                      {"hidden_size", Config::integer(model.width)},
                      {"num_attention_heads", Config::integer(model.heads)},
                      {"intermediate_size", Config::integer(model.ffn_width)},
                      {"hidden_act", Config::text(activations.at(model.activation))},
                      {"max_position_embeddings", Config::integer(source.spec.seq_len)}})
      .merged_with(rope_config(source));
}

void to_gpt2(Source& source, Converted& made) {
  const RunSpec& spec = source.spec;
  const EncodingContext context{
      .length = spec.seq_len, .train_length = spec.seq_len, .random = RandomKey()};
  source.tensors["encoding.table"] =
      source.model.encoding().embed(at::zeros({1, spec.seq_len, spec.model.width}), context)[0];
  add_zero_biases(source.tensors);
  for (const auto& [name, values] : source.tensors) {
    made.tensors[std::string(name == "head.weight" ? "" : kGpt2Body) + gpt2_name(name)] =
        name.starts_with("blocks.") && values.dim() == 2 ? values.t() : values;
  }
  made.architecture = "GPT2LMHeadModel";
  made.config = gpt2_config(spec);
}

void to_neox(Source& source, Converted& made) {
  fold_into_queries_and_keys(source);
  add_zero_biases(source.tensors);
  for (auto& [name, values] : source.tensors) {
    if (name.find(".qkv.") != std::string::npos) {  // q, k and v within each head
      values = values.unflatten(0, {3, source.spec.model.heads, -1}).transpose(0, 1).flatten(0, 2);
    }
  }
  made.tensors = renamed(source.tensors, {{"embedding.", "gpt_neox.embed_in."},
                                          {"head.", "embed_out."},
                                          {"final_norm.", "gpt_neox.final_layer_norm."},
                                          {"blocks.", "gpt_neox.layers."},
                                          {"attention_norm.", "input_layernorm."},
                                          {"qkv.", "query_key_value."},
                                          {"attention.out.", "attention.dense."},
                                          {"ffn_norm.", "post_attention_layernorm."},
                                          {"ffn.up.", "mlp.dense_h_to_4h."},
                                          {"ffn.down.", "mlp.dense_4h_to_h."}});
  made.config = common_config(source, "gpt_neox");
  const auto width = static_cast<double>(source.head_width());
  // They round the rotated features down, but not to a pair.
  const double rotated = 2 * std::floor(source.rope.at("fraction").as_number("") * width / 2);
  made.config.set("rotary_pct", as_float(std::min(1.0, (rotated + 0.25) / width)));
  made.config.set("rotary_emb_base", made.config.at("rope_theta"));
  made.config.erase("rope_theta");
  made.config.set("layer_norm_eps", as_float(source.spec.model.norm_eps));
  made.config.set("use_parallel_residual", Config::flag(false));
}

void to_mpt(Source& source, Converted& made) {
  const ModelOptions& model = source.spec.model;
  fold_into_queries_and_keys(source);
  made.tensors = renamed(source.tensors, {{"embedding.", "transformer.wte."},
                                          {"head.", "lm_head."},
                                          {"final_norm.", "transformer.norm_f."},
                                          {"blocks.", "transformer.blocks."},
                                          {"attention_norm.", "norm_1."},
                                          {"attention.qkv.", "attn.Wqkv."},
                                          {"attention.out.", "attn.out_proj."},
                                          {"ffn_norm.", "norm_2."},
                                          {"ffn.up.", "ffn.up_proj."},
                                          {"ffn.down.", "ffn.down_proj."}});
  // The length only sizes its table of distances, so leave room for longer windows.
  made.config = Config::map({{"model_type", Config::text("mpt")},
                             {"n_layers", Config::integer(model.layers)},
                             {"d_model", Config::integer(model.width)},
                             {"n_heads", Config::integer(model.heads)},
                             {"max_seq_len", Config::integer(16 * source.spec.seq_len)},
                             {"layer_norm_epsilon", as_float(model.norm_eps)}});
}

void split_in(NamedTensors& tensors, const std::string& prefix,
              const std::vector<std::string>& names, at::IntArrayRef rows) {
  for_both(tensors, prefix, [&](const std::string& suffix, const at::Tensor& stacked) {
    const std::vector<at::Tensor> parts = stacked.split_with_sizes(rows);
    tensors.erase(prefix + suffix);
    for (std::size_t i = 0; i < names.size(); ++i) {
      tensors[names[i] + suffix] = parts[i];
    }
  });
}

/// Qwen3 and SmolLM3 are Llama with more keys.
void to_llama(Source& source, Converted& made) {
  const ModelOptions& model = source.spec.model;
  fold_into_queries_and_keys(source);
  const std::int64_t keys = model.kv_heads * source.head_width();
  std::vector<Config> layer_types;
  std::vector<Config> rotating;
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    const auto in = [&](const char* rest) { return source.block(layer, rest); };
    split_in(source.tensors, in("attention.qkv."),
             {in("self_attn.q_proj."), in("self_attn.k_proj."), in("self_attn.v_proj.")},
             {model.width, keys, keys});
    split_in(source.tensors, in("ffn.up."), {in("mlp.gate_proj."), in("mlp.up_proj.")},
             {model.ffn_width, model.ffn_width});
    layer_types.push_back(
        Config::text(source.spec.windows[layer] > 0 ? "sliding_attention" : "full_attention"));
    rotating.push_back(Config::integer(source.rotating[layer] ? 1 : 0));
  }
  made.tensors = renamed(source.tensors, {{"embedding.", "model.embed_tokens."},
                                          {"head.", "lm_head."},
                                          {"final_norm.", "model.norm."},
                                          {"blocks.", "model.layers."},
                                          {"attention_norm.", "input_layernorm."},
                                          {"attention.query_norm.", "self_attn.q_norm."},
                                          {"attention.key_norm.", "self_attn.k_norm."},
                                          {"attention.out.", "self_attn.o_proj."},
                                          {"ffn_norm.", "post_attention_layernorm."},
                                          {"ffn.down.", "mlp.down_proj."}});
  const std::string type = lowercase(made.architecture.substr(0, made.architecture.find("For")));
  made.config =
      common_config(source, type.c_str())
          .merged_with(Config::map({{"num_key_value_heads", Config::integer(model.kv_heads)},
                                    {"head_dim", Config::integer(source.head_width())},
                                    {"rms_norm_eps", as_float(model.norm_eps)},
                                    {"attention_bias", Config::flag(model.bias)},
                                    {"mlp_bias", Config::flag(model.bias)}}));
  if (type != "llama") {
    const std::int64_t window = std::ranges::max(source.spec.windows);
    made.config.set("use_sliding_window", Config::flag(window > 0));
    made.config.set("sliding_window", window > 0 ? Config::integer(window) : Config());
    made.config.set("layer_types", Config::list(layer_types));
  }
  if (type == "smollm3") {
    made.config.set("no_rope_layers", Config::list(rotating));  // 1 means that it has RoPE
  }
}

constexpr std::array kClasses = {
    ModelClass{"GPT2", "{activation: [gelu, gelu_tanh, relu, silu], bias: any}",
               "{learned: [init_std], sinusoidal: [base, convention], none: []}", to_gpt2},
    ModelClass{"GPTNeoX", "{activation: [gelu, gelu_tanh, relu, silu], bias: any}",
               "{rope: [base, layout, fraction, scaling, factor]}", to_neox},
    ModelClass{"Mpt", "{bias: [false]}", "{alibi: []}", to_mpt},
    ModelClass{"Llama", "{norm: [rmsnorm], activation: [swiglu, geglu], bias: any, kv_heads: any}",
               "{rope: [base, layout, keep, scaling, factor]}", to_llama},
    ModelClass{"Qwen3",
               "{norm: [rmsnorm], activation: [swiglu, geglu], bias: [false], kv_heads: any, "
               "qk_norm: [true], window: any}",
               "{rope: [base, layout, keep, scaling, factor, window]}", to_llama},
    ModelClass{
        "SmolLM3",
        "{norm: [rmsnorm], activation: [swiglu, geglu], bias: any, kv_heads: any, window: any}",
        "{rope: [base, layout, keep, scaling, factor, window, layers], none: [window, layers]}",
        to_llama}};

std::vector<Config> parts_of(const Config& encoding) {
  return encoding.find("parts") == nullptr ? std::vector{encoding} : encoding.at("parts").items();
}

bool lists(const Config& list, const std::string& value) {
  return list.scalar() == "any" || std::ranges::count(list.items(), value, &Config::scalar) > 0;
}

std::string beyond_block(const ModelClass& type, const RunSpec& spec) {
  const Config allowed = parse_yaml(kAlwaysFree, "").merged_with(parse_yaml(type.model, ""));
  const Config* changed = spec.identity.find("model");
  for (const auto& [key, value] : spec.resolved.at("model").entries()) {
    if (allowed.find(key) != nullptr ? !lists(allowed.at(key), value.scalar())
                                     : changed != nullptr && changed->find(key) != nullptr) {
      return "model." + key;
    }
  }
  if (type.convert == to_mpt && spec.model.ffn_width != 4 * spec.model.width) {
    return "model.ffn_width";
  }
  const std::int64_t widest = std::ranges::max(spec.windows);
  const auto differs = [&](std::int64_t window) { return window > 0 && window != widest; };
  if (std::ranges::any_of(spec.windows, differs)) {
    return "mix of windows";
  }
  return spec.train.objective == Objective::causal ? "" : "train.objective";
}

std::string beyond_rope(const Config& rope, const RunSpec& spec) {
  const std::string& scaling = rope.at("scaling").scalar();
  if (rope.at("eval_only").as_flag("") ||
      (scaling != "none" && scaling != "dynamic" && rope.find("factor") == nullptr) ||
      (scaling != "none" && rope.at("keep").as_number("") < 1)) {
    return "encoding.scaling";  // one that follows the window
  }
  return spec.model.width / spec.model.heads % 2 == 0 ? "" : "odd width of a head";
}

std::string beyond_encoding(const ModelClass& type, const RunSpec& spec) {
  const Config allowed = parse_yaml(type.encodings, "");
  int real_parts = 0;
  for (const Config& part : parts_of(spec.identity.at("encoding"))) {
    const Config* options = allowed.find(part.at("type").scalar());
    real_parts += part.at("type").scalar() == "none" ? 0 : 1;
    if (options == nullptr || real_parts > 1) {
      return "encoding.type";
    }
    for (const auto& [key, value] : part.entries()) {
      if (key != "type" && !lists(*options, key)) {
        return "encoding." + key;
      }
    }
  }
  for (const Config& part : parts_of(spec.encoding)) {
    if (part.at("type").scalar() == "rope") {
      return beyond_rope(part, spec);
    }
  }
  return spec.encoding.find("parts") != nullptr && type.convert == to_gpt2 ? "encoding.type" : "";
}

Source source_of(const RunSpec& spec, const Transformer& model) {
  Source source{spec, model, own_tensors(model), {}, std::vector<bool>(spec.model.layers)};
  for (auto& [name, tensor] : source.tensors) {
    tensor = tensor.clone();
  }
  for (const Config& part : parts_of(spec.encoding)) {
    for (std::int64_t layer = 0; part.at("type").scalar() == "rope" && layer < spec.model.layers;
         ++layer) {
      source.rope = part;
      source.rotating[layer] =
          part.find("layers") == nullptr || lists(part.at("layers"), std::to_string(layer));
    }
  }
  fold_embedding_scale(source);
  return source;
}

}  // namespace

NamedTensors own_tensors(const Transformer& model) {
  NamedTensors tensors;
  for (const auto& slot : model.parameters()) {
    tensors[slot->name] = slot->tensor;
  }
  return tensors;
}

Converted to_hugging_face(const RunSpec& spec, const Transformer& model,
                          const Tokenizer* tokenizer) {
  const c10::NoGradGuard no_graph;
  Converted made;
  for (const ModelClass& type : kClasses) {
    std::string obstacle = beyond_encoding(type, spec);
    obstacle = obstacle.empty() ? beyond_block(type, spec) : obstacle;
    if (!obstacle.empty()) {
      made.obstacles.push_back(fmt::format("{} has no such {}", type.name, obstacle));
      continue;
    }
    Source source = source_of(spec, model);
    made.architecture = fmt::format("{}ForCausalLM", type.name);
    type.convert(source, made);
    const auto end = tokenizer == nullptr ? std::nullopt : tokenizer->end_of_text();
    const Config end_of_text = end ? Config::integer(*end) : Config();
    made.config = made.config.merged_with(
        Config::map({{"architectures", Config::list({Config::text(made.architecture)})},
                     {"vocab_size", Config::integer(model.vocabulary_size())},
                     {"tie_word_embeddings", Config::flag(spec.model.tie_embeddings)},
                     {"bos_token_id", end_of_text},
                     {"eos_token_id", end_of_text},
                     {"pad_token_id", Config()}}));
    break;
  }
  return made;
}

}  // namespace posweep
