#include "trainer/run_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "encodings/read.h"
#include "support/hash.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

/// Raise this with any fix that changes what a run computes: older results then leave the tables.
constexpr std::int64_t kResultRevision = 1;

constexpr double kMaxSteps = 999'999'999;
constexpr double kMaxLength = 1 << 20;

/// `names` are in the order of the enumeration, whose first value is the default.
template <typename Enum>
Enum choose(Options& options, const std::string& key, const std::vector<std::string>& names,
            const std::string& help) {
  return static_cast<Enum>(std::ranges::find(names, options.choice(key, names, help)) -
                           names.begin());
}

std::string divisors_of(std::int64_t width) {
  std::vector<std::string> divisors;
  for (std::int64_t heads = 1; heads <= std::min<std::int64_t>(width, 64); ++heads) {
    if (width % heads == 0) {
      divisors.push_back(std::to_string(heads));
    }
  }
  return join(divisors, ", ");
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
    options.refuse("adaptive_cutoffs", "must rise, as in [20000, 60000]");
  }
  if (std::pow(model.adaptive_factor, cutoffs.size()) > static_cast<double>(model.width)) {
    options.refuse("adaptive_cutoffs",
                   "leaves the last band no width; use fewer bands or a smaller adaptive_factor");
  }
  if (!cutoffs.empty() && !model.tie_embeddings) {
    options.refuse("tie_embeddings", "must be true with adaptive_cutoffs, whose tables are tied");
  }
}

ModelOptions read_model(Options& options) {
  ModelOptions model;
  model.layers = options.integer("layers", 2, Range::between(1, 1024), "Transformer blocks");
  model.width = options.integer("width", 64, Range::between(1, 65536), "of the residual stream");
  model.heads = options.integer("heads", 4, Range::between(1, 1024), "attention heads");
  model.ffn_width = options.integer("ffn_width", 4 * model.width, Range::between(1, 1 << 20),
                                    "of the feed-forward layer; by default 4 x width");
  model.norm = choose<NormKind>(options, "norm", {"layernorm", "rmsnorm"}, "normalisation");
  model.norm_place = choose<NormPlace>(options, "norm_place", {"pre", "post", "both"},
                                       "before each sublayer, after its residual sum, or both");
  model.norm_eps = options.number("norm_eps", 1e-5, Range::above(0), "added to the variance");
  model.final_norm = options.flag("final_norm", true, "a norm before the head");
  model.activation = choose<Activation>(options, "activation",
                                        {"gelu", "gelu_tanh", "relu", "silu", "geglu", "swiglu"},
                                        "of the feed-forward layer");
  model.bias = options.flag("bias", true, "biases in the blocks' linear layers and in layernorm");
  model.tie_embeddings = options.flag("tie_embeddings", true, "the head shares the token table");
  model.scale_embeddings =
      options.flag("scale_embeddings", true, "multiply token embeddings by sqrt(width)");
  model.scale_scores =
      options.flag("scale_scores", true, "divide attention scores by sqrt(head width)");
  model.dropout = options.number("dropout", 0, Range::fraction(),
                                 "on the embeddings and on each sublayer's output");
  model.attention_dropout =
      options.number("attention_dropout", 0, Range::fraction(), "on attention probabilities");
  model.activation_dropout =
      options.number("activation_dropout", 0, Range::fraction(), "inside the feed-forward layer");
  model.init = choose<InitScheme>(options, "init", {"gpt2", "pytorch", "fairseq", "t5"},
                                  "how weights are drawn");
  model.init_std = options.number("init_std", 0.02, Range::above(0), "of the gpt2 scheme");
  read_adaptive_bands(options, model);
  options.finish();
  if (model.width % model.heads != 0) {
    options.refuse(options.has("heads") ? "heads" : "width",
                   fmt::format("does not fit: {} heads do not divide a width of {}; set heads to "
                               "one of {}, or width to {}",
                               model.heads, model.width, divisors_of(model.width),
                               round_up(model.width, model.heads)));
  }
  return model;
}

void read_budget(Options& options, TrainOptions& train) {
  const auto steps = options.optional_integer("steps", Range::between(1, kMaxSteps),
                                              "the budget in optimizer steps; by default 1000");
  const auto tokens = options.optional_integer("tokens", Range::between(1, 1e15),
                                               "the budget in tokens, rounded up to whole steps");
  const auto ratio = options.optional_number("tokens_per_param", {0, 1e6, true},
                                             "the budget in tokens a parameter");
  if ((steps && tokens) || (steps && ratio) || (tokens && ratio)) {
    options.refuse(ratio ? "tokens_per_param" : "tokens",
                   "is a second budget; keep one of steps, tokens and tokens_per_param");
  }
  if (ratio) {
    train.budget_unit = BudgetUnit::tokens_per_param;
    train.budget = *ratio;
    return;
  }
  train.budget_unit = tokens ? BudgetUnit::tokens : BudgetUnit::steps;
  train.budget = static_cast<double>(tokens ? *tokens : steps.value_or(1000));
  // One run has one id, however its budget is spelt.
  const Config whole_steps =
      Config::integer(tokens ? divide_up(*tokens, train.batch_tokens) : steps.value_or(1000));
  if (whole_steps.as_number("steps") > kMaxSteps) {
    options.refuse("tokens", "takes a billion steps or more; lower it or raise batch_tokens");
  }
  options.exclude_from_identity("tokens");
  options.record("steps", whole_steps, whole_steps);
}

TrainOptions read_train(Options& options, std::int64_t seq_len) {
  TrainOptions train;
  train.batch_tokens = options.integer(
      "batch_tokens", round_up(4096, seq_len), Range::between(1, 1e9),
      "tokens a step over all ranks; by default 4096, rounded up to whole sequences");
  read_budget(options, train);
  train.objective = choose<Objective>(options, "objective", {"causal", "masked"},
                                      "predict the next token, or hidden tokens from both sides");
  train.mask_rate = options.number("mask_rate", 0.15, {0, 1, true, true},
                                   "the share of tokens that the masked objective predicts");
  if (train.objective == Objective::causal) {
    options.exclude_from_identity("mask_rate");
  }
  train.optimizer =
      choose<OptimizerKind>(options, "optimizer", {"adamw", "nesterov"}, "update rule");
  train.lr = options.number("lr", 1e-3, Range::above(0), "peak learning rate");
  train.decay = choose<Decay>(options, "decay", {"cosine", "linear", "constant"},
                              "of the learning rate after warm-up");
  train.warmup = options.number("warmup", 0.05, Range::between(0, kMaxSteps),
                                "linear warm-up: a share of the steps if below 1, else steps");
  train.final_lr_ratio = options.number("final_lr_ratio", 0.1, Range::between(0, 1),
                                        "the last step's rate as a share of the peak");
  train.beta1 = options.number("beta1", 0.9, Range::fraction(), "AdamW's first-moment decay");
  train.beta2 = options.number("beta2", 0.95, Range::fraction(), "AdamW's second-moment decay");
  train.eps = options.number("eps", 1e-8, Range::above(0), "AdamW's epsilon");
  train.momentum = options.number("momentum", 0.99, Range::fraction(), "of nesterov");
  train.weight_decay = options.number("weight_decay", 0.01, Range::at_least(0),
                                      "decoupled; on matrices and token tables only");
  train.clip =
      options.number("clip", 1, Range::at_least(0), "largest gradient norm; 0 for no limit");
  train.precision = choose<Precision>(options, "precision", {"float32", "bf16"},
                                      "of matrix products; weights stay float32");
  train.micro_batch = options.integer("micro_batch", 0, Range::at_least(0),
                                      "sequences in one forward pass; 0 chooses");
  train.fused_kernels = options.choice("kernels", {"fused", "plain"},
                                       "plain uses ordinary LibTorch operations only") == "fused";
  train.recompute = options.flag("recompute", false, "recompute each block in the backward pass");
  train.deterministic =
      options.flag("deterministic", false, "bit-identical resume on CUDA, at some cost in speed");
  for (const char* key : {"micro_batch", "kernels", "recompute", "deterministic"}) {
    options.exclude_from_identity(key);
  }
  options.finish();
  if (train.batch_tokens % seq_len != 0) {
    options.refuse("batch_tokens",
                   fmt::format("must be a multiple of the sequence length {}, but is {}; try {}",
                               seq_len, train.batch_tokens, round_up(train.batch_tokens, seq_len)));
  }
  if (train.warmup >= 1 && train.warmup != std::floor(train.warmup)) {
    options.refuse("warmup", "must be a share below 1 or a whole number of steps");
  }
  return train;
}

void read_analyses(Options& options, EvalOptions& eval) {
  eval.position_segments =
      options.integer("position_segments", 0, Range::between(0, kMaxLength),
                      "report the loss in so many parts of the window, such as 8; 0 for none");
  eval.shuffle_draws =
      options.integer("shuffle_draws", 0, Range::between(0, 1e9),
                      "tokens to score after a shuffled prefix, such as 1000; 0 for none");
  eval.probe.steps =
      options.integer("probe_steps", 0, Range::between(0, kMaxSteps),
                      "train a position probe on each layer for so many steps, such as 500");
  eval.probe.batch_tokens =
      options.integer("probe_batch_tokens", 2048, Range::between(1, 1e9),
                      "tokens a step of the probes, rounded up to whole sequences");
  eval.probe.lr = options.number("probe_lr", 2e-3, Range::above(0), "the probes' peak rate");
  eval.sample.tokens = options.integer("sample_tokens", 0, Range::between(0, kMaxLength),
                                       "tokens of text to generate, such as 200; 0 for none");
  eval.sample.prompt = options.text("sample_prompt", "", "the text that a sample goes on from");
  eval.sample.temperature = options.number("sample_temperature", 1, Range::at_least(0),
                                           "divides the logits; 0 takes the likeliest token");
  eval.sample.top_k = options.integer("sample_top_k", 0, Range::at_least(0),
                                      "draw from so many of the likeliest tokens; 0 for all");
  eval.problems = options.integer("problems", 200, Range::between(0, 1e9),
                                  "of each size, for a generated task's exact match; 0 for none");
  eval.problem_sizes =
      options.integers("problem_sizes", Range::at_least(1),
                       "for exact match; by default ten, up to the task's largest");
}

void refuse_causal_only(const Options& options, const EvalOptions& eval) {
  for (const auto& [key, count] : {std::pair{"stride", eval.stride},
                                   {"shuffle_draws", eval.shuffle_draws},
                                   {"sample_tokens", eval.sample.tokens}}) {
    if (count > 0) {
      options.refuse(key,
                     "needs a model that predicts the next token, but train.objective is masked");
    }
  }
}

EvalOptions read_eval(Options& options, std::int64_t seq_len, Objective objective) {
  EvalOptions eval;
  eval.every = options.integer("every", 0, Range::at_least(0),
                               "steps between points of the validation curve; 0 for ten a run");
  eval.max_tokens = options.integer("max_tokens", 0, Range::at_least(0),
                                    "score only the first so many tokens of a split; 0 for all");
  eval.curve_tokens =
      options.integer("curve_tokens", 0, Range::at_least(0),
                      "a lower limit than max_tokens for the points of the curve; 0 for the same");
  eval.stride = options.integer("stride", 0, Range::at_least(0),
                                "slide the final evaluation's windows by so many tokens; 0 for "
                                "windows that do not overlap");
  eval.test = options.flag("test", false, "score the test split too, at the end");
  eval.lengths = options.integers("lengths", Range::between(1, kMaxLength),
                                  "further window lengths at which the same tokens are scored");
  for (const std::int64_t multiple :
       options.integers("length_multiples", Range::between(1, 1024),
                        "the same, as multiples of the sequence length, such as [2, 4, 8, 16]")) {
    if (static_cast<double>(multiple * seq_len) > kMaxLength) {
      options.refuse("length_multiples",
                     fmt::format("gives a window of {} x {} tokens, and the longest is {}",
                                 multiple, seq_len, kMaxLength));
    }
    eval.lengths.push_back(multiple * seq_len);
  }
  read_analyses(options, eval);
  options.finish();
  if (objective == Objective::masked) {
    refuse_causal_only(options, eval);
  }
  if (eval.stride > seq_len) {
    options.refuse(
        "stride",
        fmt::format("would skip tokens; it can be at most the sequence length, {}", seq_len));
  }
  return eval;
}

CheckpointOptions read_checkpoint(Options& options) {
  CheckpointOptions checkpoint;
  checkpoint.every = options.integer("every", 0, Range::at_least(0),
                                     "steps between checkpoints; 0 for the timer alone");
  checkpoint.minutes =
      options.number("minutes", 10, Range::above(0), "the longest time between checkpoints");
  checkpoint.keep = choose<Keep>(options, "keep", {"weights", "last", "all", "none"},
                                 "what a finished run keeps");
  options.finish();
  return checkpoint;
}

ParallelOptions read_parallel(Options& options) {
  ParallelOptions parallel;
  parallel.ranks_per_run = options.integer("ranks_per_run", 1, Range::between(1, 1e6),
                                           "the most ranks that train one run together");
  parallel.timeout_seconds = options.number("timeout", 1800, Range::above(0),
                                            "seconds that a rank waits for the others of its run");
  parallel.shard_optimizer = options.flag("shard_optimizer", false,
                                          "split the optimizer's state among the ranks (ZeRO-1)");
  options.finish();
  return parallel;
}

/// Reads one section with `read`, and enters it in the run's resolved settings and identity.
template <typename Read>
auto read_section(Options& run, const std::string& name, Read read) {
  const Config* given = run.take(name, "");
  Options options(given == nullptr ? Config() : *given, name);
  auto section = read(options);
  Config resolved = options.resolved();
  if (resolved.find("tokens") != nullptr) {
    resolved.erase("steps");  // or it would read back as two budgets
  }
  run.record(name, resolved, options.identity());
  return section;
}

}  // namespace

ModelShape RunSpec::shape() const {
  return {.layers = model.layers,
          .width = model.width,
          .heads = model.heads,
          .train_length = seq_len,
          .causal = train.objective == Objective::causal};
}

RunSpec read_run_spec(const Config& settings, const EncodingTable& encodings) {
  Options run(settings, "");
  RunSpec spec;
  spec.seed = run.integer("seed", 1, Range::between(0, 1e15), "");
  spec.seq_len = run.integer("seq_len", 256, Range::between(1, kMaxLength), "");
  spec.device = choose<DeviceChoice>(run, "device", {"auto", "cpu", "cuda"}, "");
  spec.model = read_section(run, "model", read_model);
  spec.train = read_section(run, "train", [&](Options& o) { return read_train(o, spec.seq_len); });
  spec.eval = read_section(
      run, "eval", [&](Options& o) { return read_eval(o, spec.seq_len, spec.train.objective); });
  spec.checkpoint = read_section(run, "checkpoint", read_checkpoint);
  spec.parallel = read_section(run, "parallel", read_parallel);
  run.take("encoding", "");
  run.finish();
  const EncodingSettings encoding =
      check_encoding(settings.at("encoding"), spec.shape(), encodings);
  run.record("encoding", encoding.resolved, encoding.identity);
  if (const Config* changed = run.identity().find("eval")) {
    spec.evaluation_identity = *changed;
    spec.evaluation_identity.erase("every");
    spec.evaluation_identity.erase("curve_tokens");
  }
  if (!encoding.evaluation_identity.is_null()) {
    spec.evaluation_identity.set("encoding", encoding.evaluation_identity);
  }
  spec.position_id_limits = encoding.position_id_limits;
  spec.encoding_works_on_blocks = encoding.works_on_blocks;
  for (const char* key : {"device", "eval", "checkpoint", "parallel"}) {
    run.exclude_from_identity(key);
  }
  spec.resolved = run.resolved();
  spec.identity = run.identity();
  return spec;
}

std::map<std::string, std::vector<OptionInfo>> run_option_help() {
  const auto keys_of = [](auto read) {
    Options options({}, "");
    read(options);
    return options.known();
  };
  return {{"model", keys_of(read_model)},
          {"train", keys_of([](Options& options) { read_train(options, 1); })},
          {"eval", keys_of([](Options& options) { read_eval(options, 1, Objective::causal); })},
          {"checkpoint", keys_of(read_checkpoint)},
          {"parallel", keys_of(read_parallel)}};
}

std::string run_id(const RunSpec& spec, const std::string& data_fingerprint) {
  Config identity = spec.identity;
  identity.set("data", Config::text(data_fingerprint));
  identity.set("revision", Config::integer(kResultRevision));
  return sha256(identity.canonical()).substr(0, 12);
}

}  // namespace posweep
