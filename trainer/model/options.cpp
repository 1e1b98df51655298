#include "trainer/model/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/choices.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr Range kDropoutRange{.low = 0, .high = 1, .open_high = true, .grid = {0.1, 0.1, true}};

std::string divisors_of(std::int64_t width) {
  std::vector<std::string> divisors;
  for (std::int64_t heads = 1; heads <= std::min<std::int64_t>(width, 64); ++heads) {
    if (width % heads == 0) {
      divisors.push_back(std::to_string(heads));
    }
  }
  return join(divisors, ", ");
}

void read_attention(Options& options, ModelOptions& model) {
  model.kv_heads = options.integer("kv_heads", model.heads, Range::between(1, 1024),
                                   "heads of keys and values; by default as many as heads");
  if (model.heads % model.kv_heads != 0) {
    options.reject("kv_heads", fmt::format("must divide the {} heads; set it to one of {}",
                                           model.heads, divisors_of(model.heads)));
  }
  model.head_width = options.integer("head_width", model.width / model.heads,
                                     Range::between(1, 65536), "by default width / heads");
  model.qk_norm = options.flag("qk_norm", false, "an RMS norm on each head's queries and keys");
  model.window = options.integer("window", 0, Range::between(0, 1 << 30).searched({64, 2}),
                                 "attention sees only shorter distances; 0 for all");
  model.document_mask =
      options.flag("document_mask", false, "attention and positions stay within a document");
  model.sinks = options.flag("sinks", false, "a learned score per head that takes no value");
  model.canon =
      options.flag("canon", false, "mix each token with the three before, in four places");
}

void read_adaptive_bands(Options& options, ModelOptions& model) {
  model.adaptive_cutoffs =
      options.integers("adaptive_cutoffs", Range::at_least(1),
                       "token ids at which the bands of an adaptive input and softmax start");
  model.adaptive_factor = options.number("adaptive_factor", 4, Range::at_least(1),
                                         "each band is so many times narrower than the last");
  model.adaptive_dropout = options.number("adaptive_dropout", 0, Range::fraction(),
                                          "dropout inside the adaptive softmax");
  const auto& cutoffs = model.adaptive_cutoffs;
  if (std::ranges::adjacent_find(cutoffs, std::greater_equal{}) != cutoffs.end()) {
    options.reject("adaptive_cutoffs", "must rise, as in [20000, 60000]");
  }
  if (std::pow(model.adaptive_factor, cutoffs.size()) > static_cast<double>(model.width)) {
    options.reject("adaptive_cutoffs",
                   "leaves the last band no width; use fewer bands or a smaller adaptive_factor");
  }
  if (!cutoffs.empty() && !model.tie_embeddings) {
    options.reject("tie_embeddings", "must be true with adaptive_cutoffs, whose tables are tied");
  }
}

}  // namespace

ModelOptions read_model_options(Options& options) {
  ModelOptions model;
  model.layers = options.integer("layers", 2, Range::between(1, 1024), "Transformer blocks");
  model.width = options.integer("width", 64, Range::between(1, 65536), "of the residual stream");
  model.heads = options.integer("heads", 4, Range::between(1, 1024), "attention heads");
  model.ffn_width = options.integer("ffn_width", 4 * model.width, Range::between(1, 1 << 20),
                                    "of the feed-forward layer; by default 4 x width");
  model.norm = choose<NormKind>(options, "norm", {"layernorm", "rmsnorm"}, "normalisation");
  model.norm_position =
      choose<NormPosition>(options, "norm_place", {"pre", "post", "both"},
                           "before each sublayer, after its residual sum, or both");
  model.norm_eps = options.number("norm_eps", 1e-5, Range::above(0), "added to the variance");
  model.final_norm = options.flag("final_norm", true, "a norm before the head");
  model.parallel_residual = options.flag(
      "parallel_residual", false, "attention and the feed-forward layer read the same input");
  if (model.parallel_residual && model.norm_position != NormPosition::pre) {
    options.reject("parallel_residual", "needs norm_place: pre");
  }
  model.activation = choose<Activation>(options, "activation",
                                        {"gelu", "gelu_tanh", "relu", "silu", "geglu", "swiglu"},
                                        "of the feed-forward layer");
  model.bias = options.flag("bias", true, "biases in the blocks' linear layers and in layernorm");
  model.tie_embeddings = options.flag("tie_embeddings", true, "the head shares the token table");
  model.scale_embeddings =
      options.flag("scale_embeddings", true, "multiply token embeddings by sqrt(width)");
  model.scale_scores =
      options.flag("scale_scores", true, "divide attention scores by sqrt(head width)");
  model.dropout = options.number("dropout", 0, kDropoutRange,
                                 "on the embeddings and on each sublayer's output");
  model.attention_dropout =
      options.number("attention_dropout", 0, kDropoutRange, "on attention probabilities");
  model.activation_dropout =
      options.number("activation_dropout", 0, kDropoutRange, "inside the feed-forward layer");
  model.init = choose<InitScheme>(options, "init", {"gpt2", "pytorch", "fairseq", "t5"},
                                  "how weights are drawn");
  model.init_std =
      options.number("init_std", 0.02, Range::above(0).searched({0.02, 2}), "of the gpt2 scheme");
  read_attention(options, model);
  read_adaptive_bands(options, model);
  options.finish();
  if (!options.has("head_width") && model.width % model.heads != 0) {
    options.reject(options.has("heads") ? "heads" : "width",
                   fmt::format("does not fit: {} heads do not divide a width of {}; set heads to "
                               "one of {}, or width to {}",
                               model.heads, model.width, divisors_of(model.width),
                               round_up(model.width, model.heads)));
  }
  return model;
}

double token_scale(const ModelOptions& model, const std::optional<MupBase>& mup) {
  const double root = std::sqrt(static_cast<double>(mup ? mup->width : model.width));
  if (model.init == InitScheme::gpt2) {
    return model.init_std * (model.scale_embeddings ? root : 1);
  }
  return model.init == InitScheme::fairseq && !model.scale_embeddings ? 1 / root : 1;
}

}  // namespace posweep
