#include "trainer/step/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/choices.h"
#include "support/numbers.h"

namespace posweep {
namespace {

void read_budget(Options& options, TrainOptions& train) {
  const auto steps = options.optional_integer("steps", Range::between(1, kMaxSteps),
                                              "the budget in optimizer steps; by default 1000");
  const auto tokens = options.optional_integer("tokens", Range::between(1, 1e15),
                                               "the budget in tokens, rounded up to whole steps");
  const auto ratio = options.optional_number("tokens_per_param", {0, 1e6, true},
                                             "the budget in tokens a parameter");
  const auto flops = options.optional_number("flops", {0, 1e30, true}, "the budget in FLOPs");
  const auto minutes =
      options.optional_number("minutes", {0, 1e7, true}, "the budget in minutes of training steps");
  train.step_seconds = options
                           .optional_number("step_seconds", Range::above(0),
                                            "turns minutes into steps; by default it is measured")
                           .value_or(0);
  for (int given = 0; const char* key : kBudgetKeys) {
    if (options.has(key) && ++given > 1) {
      options.reject(
          key,
          "is a second budget; keep one of steps, tokens, tokens_per_param, flops and minutes");
    }
  }
  if (train.step_seconds > 0 && !minutes) {
    options.reject("step_seconds", "has no effect unless the budget is in minutes; remove it");
  }
  for (const auto& [unit, amount] : {std::pair(BudgetUnit::tokens_per_param, ratio),
                                     {BudgetUnit::flops, flops},
                                     {BudgetUnit::minutes, minutes}}) {
    if (amount) {
      train.budget_unit = unit;
      train.budget = *amount;
      return;
    }
  }
  train.budget_unit = tokens ? BudgetUnit::tokens : BudgetUnit::steps;
  train.budget = static_cast<double>(tokens ? *tokens : steps.value_or(1000));
  // One run has one id, however its budget is spelt.
  const Config whole_steps =
      Config::integer(tokens ? divide_up(*tokens, train.batch_tokens) : steps.value_or(1000));
  if (whole_steps.as_number("steps") > kMaxSteps) {
    options.reject("tokens", "takes a billion steps or more; lower it or raise batch_tokens");
  }
  options.exclude_from_identity("tokens");
  options.record("steps", whole_steps, whole_steps);
}

std::optional<MupBase> read_mup(Options& options) {
  const bool mup = options.choice("parametrization", {"standard", "mup"},
                                  "mup keeps the best rate across widths and depths") == "mup";
  const MupBase base{
      options.integer("base_width", 64, Range::between(1, 65536),
                      "the width at which mup's factors are 1"),
      options.integer("base_layers", 2, Range::between(1, 1024),
                      "the depth at which mup's factors are 1"),
      options.flag("mup_encodings", false, "mup also covers the encoding's parameters and scores")};
  return mup ? std::optional(base) : std::nullopt;
}

}  // namespace

TrainOptions read_train_options(Options& options, std::int64_t seq_len) {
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
  static_cast<OptimizerOptions&>(train) = read_optimizer_options(options);
  train.mup = read_mup(options);
  train.give_up_above = options.optional_number(
      "give_up_above", {},
      "abandon the run if its training loss is above this at half of its steps");
  train.precision = choose<Precision>(options, "precision", {"float32", "bf16"},
                                      "of matrix products; weights stay float32");
  train.micro_batch = options.integer("micro_batch", 0, Range::at_least(0),
                                      "sequences in one forward pass; 0 chooses");
  train.kernels = choose<KernelChoice>(
      options, "kernels", {kKernelChoices.begin(), kKernelChoices.end()},
      "library takes PyTorch's fused kernels and none of ours; plain takes none at all");
  train.recompute = options.flag("recompute", false, "recompute each block in the backward pass");
  train.deterministic =
      options.flag("deterministic", false, "bit-identical resume on CUDA, at some cost in speed");
  for (const char* key : {"micro_batch", "kernels", "recompute", "deterministic"}) {
    options.exclude_from_identity(key);
  }
  options.finish();
  if (train.batch_tokens % seq_len != 0) {
    options.reject("batch_tokens",
                   fmt::format("must be a multiple of the sequence length {}, but is {}; try {}",
                               seq_len, train.batch_tokens, round_up(train.batch_tokens, seq_len)));
  }
  return train;
}

ParallelOptions read_parallel_options(Options& options) {
  ParallelOptions parallel;
  parallel.ranks_per_run = options.integer("ranks_per_run", 1, Range::between(1, 1e6),
                                           "the most ranks that train one run together");
  constexpr double kForEver = 1e8;  // three years; clocks overflow at a hundred times that
  parallel.timeout_seconds =
      std::min(kForEver, options.number("timeout", 1800, Range::above(0),
                                        "seconds after which a silent rank counts as hung"));
  parallel.shard_optimizer = options.flag("shard_optimizer", false,
                                          "split the optimizer's state among the ranks (ZeRO-1)");
  options.finish();
  return parallel;
}

ModelShape StepSpec::shape() const {
  return {.layers = model.layers,
          .width = model.width,
          .heads = model.heads,
          .train_length = seq_len,
          .causal = train.objective == Objective::causal,
          .sinks = model.sinks,
          .kv_heads = model.kv_heads,
          .document_mask = model.document_mask,
          .window = model.window,
          .token_scale = token_scale(model, train.mup),
          .head_width = model.head_width};
}

}  // namespace posweep
