#include "trainer/evaluation/options.h"

#include <fmt/format.h>

namespace posweep {
namespace {

void read_analyses(Options& options, EvalOptions& eval) {
  eval.position_segments =
      options.integer("position_segments", 0, Range::between(0, kMaxLength),
                      "report the loss in so many parts of the window, such as 8; 0 for none");
  eval.shuffle_draws =
      options.integer("shuffle_draws", 0, Range::between(0, 1e9),
                      "tokens to score after a shuffled prefix, such as 1000; 0 for none");
  eval.needles =
      options.integer("needles", 0, Range::between(0, 1e6),
                      "retrieval tests at each evaluated length, such as 50; 0 for none");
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
                                  "of each size, for a generated task's accuracy; 0 for none");
  eval.problem_sizes =
      options.integers("problem_sizes", Range::between(1, 100'000),
                       "for accuracy; by default some, up to well beyond those of training");
}

void reject_causal_only(const Options& options, const EvalOptions& eval) {
  for (const auto& [key, count] : {std::pair{"stride", eval.stride},
                                   {"shuffle_draws", eval.shuffle_draws},
                                   {"needles", eval.needles},
                                   {"sample_tokens", eval.sample.tokens}}) {
    if (count > 0) {
      options.reject(key,
                     "needs a model that predicts the next token, but train.objective is masked");
    }
  }
}

}  // namespace

EvalOptions read_eval_options(Options& options, std::int64_t seq_len, Objective objective) {
  EvalOptions eval;
  eval.every = options.integer("every", 0, Range::at_least(0),
                               "steps between points of the validation curve; 0 for ten a run");
  eval.max_tokens = options.integer("max_tokens", 0, Range::at_least(0),
                                    "score only the first so many tokens of a split; 0 for all");
  eval.curve_tokens =
      options.integer("curve_tokens", 0, Range::at_least(0),
                      "a lower limit than max_tokens for the points of the curve; 0 for the same");
  eval.slide_longer = options.is_auto("stride");
  eval.stride = eval.slide_longer
                    ? 0
                    : options.integer("stride", 0, Range::at_least(0),
                                      "slide the final evaluation's windows by so many tokens; 0 "
                                      "for no overlap; auto slides only those beyond seq_len");
  eval.test = options.flag("test", false, "score the test split too, at the end");
  eval.lengths = options.integers("lengths", Range::between(1, kMaxLength),
                                  "further window lengths at which the same tokens are scored");
  for (const std::int64_t multiple :
       options.integers("length_multiples", Range::between(1, 1024),
                        "the same, as multiples of the sequence length, such as [2, 4, 8, 16]")) {
    if (static_cast<double>(multiple * seq_len) > kMaxLength) {
      options.reject("length_multiples",
                     fmt::format("gives a window of {} x {} tokens, and the longest is {}",
                                 multiple, seq_len, kMaxLength));
    }
    eval.lengths.push_back(multiple * seq_len);
  }
  read_analyses(options, eval);
  options.finish();
  if (objective == Objective::masked) {
    reject_causal_only(options, eval);
    eval.slide_longer = false;
  }
  if (eval.stride > seq_len) {
    options.reject(
        "stride",
        fmt::format("would skip tokens; it can be at most the sequence length, {}", seq_len));
  }
  return eval;
}

}  // namespace posweep
