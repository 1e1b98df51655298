#include "trainer/evaluation/analyses.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "trainer/evaluation/distances.h"
#include "trainer/evaluation/exact_match.h"
#include "trainer/evaluation/needles.h"
#include "trainer/evaluation/perplexity.h"
#include "trainer/evaluation/position_probe.h"
#include "trainer/evaluation/prefix_shuffle.h"
#include "trainer/evaluation/sample.h"
#include "trainer/step/objective.h"

namespace posweep {
namespace {

void append(std::vector<Metric>& metrics, std::vector<Metric> more) {
  std::ranges::move(more, std::back_inserter(metrics));
}

void check_task(const StepSpec& spec, const EvalOptions& eval, const TaskDataset& task) {
  // Only longer windows are rejected. A sweep adds its shortest length, which holds the same
  // problems with less padding.
  const bool other_lengths =
      std::ranges::any_of(eval.lengths, [&](std::int64_t length) { return length > spec.seq_len; });
  for (const std::int64_t length : eval.lengths) {
    task.evaluation_batch(Split::valid, {length, length}, 0, 1);  // refuses one that is too short
  }
  for (const auto& [setting, used] :
       {std::pair{"train.objective: masked", spec.train.objective == Objective::masked},
        {"a longer window (see eval.problem_sizes)", other_lengths},
        {"eval.stride", eval.stride > 0},
        {"eval.position_segments", eval.position_segments > 0},
        {"eval.shuffle_draws", eval.shuffle_draws > 0},
        {"eval.needles", eval.needles > 0},
        {"eval.probe_steps", eval.probe.steps > 0},
        {"eval.sample_tokens", eval.sample.tokens > 0}}) {
    if (used) {
      throw InputError(
          fmt::format("{} needs running text, and this dataset is a generated task; "
                      "remove it, or set it in the entries of the other datasets",
                      setting));
    }
  }
  for (const std::int64_t size : eval.problem_sizes) {
    if (size > task.largest_size().value_or(size)) {
      throw InputError(
          fmt::format("eval.problem_sizes has {}, but position ids up to {} number "
                      "sizes up to {}; lower it, or raise the dataset's max_position",
                      size, task.max_position(), task.largest_size().value_or(0)));
    }
  }
}

}  // namespace

std::vector<Metric> analysis_metrics(const Evaluation& evaluation) {
  const EvalOptions& options = evaluation.options;
  std::vector<Metric> metrics;
  if (options.position_segments > 0) {
    append(metrics, position_losses(evaluation));
  }
  if (options.shuffle_draws > 0) {
    append(metrics, shuffle_losses(evaluation));
  }
  if (options.needles > 0) {
    append(metrics, needle_metrics(evaluation));
  }
  if (options.probe.steps > 0) {
    append(metrics, probe_errors(evaluation));
  }
  if (const auto* task = dynamic_cast<const TaskDataset*>(&evaluation.dataset);
      task != nullptr && options.problems > 0) {
    append(metrics, exact_matches(evaluation, *task));
  }
  return metrics;
}

FinalEvaluation evaluate_run(const Evaluation& evaluation) {
  const EvalOptions& options = evaluation.options;
  FinalEvaluation result{.metrics = perplexity_metrics(evaluation)};
  if (!std::isfinite(result.metrics.front().value)) {
    return result;
  }
  append(result.metrics, extrapolation_baseline(evaluation));
  std::vector done = {evaluation.length};
  for (const std::int64_t length : options.lengths) {
    if (std::ranges::find(done, length) == done.end()) {
      Evaluation longer = evaluation;
      longer.length = done.emplace_back(length);
      append(result.metrics, perplexity_metrics(longer));
      if (options.needles > 0) {
        append(result.metrics, needle_metrics(longer));
      }
    }
  }
  if (options.test) {
    Evaluation on_test = evaluation;
    on_test.split = Split::test;
    append(result.metrics, perplexity_metrics(on_test));
  }
  append(result.metrics, analysis_metrics(evaluation));
  evaluation.group.failures.attempt_on_root(
      [&] { result.distances = distance_profiles(evaluation); });
  evaluation.group.failures.throw_if_any_failed();
  if (options.sample.tokens > 0) {
    evaluation.group.failures.attempt_on_root([&] {
      result.sample = sample_text(evaluation.replicas, evaluation.dataset.tokenizer().get(),
                                  options.sample, evaluation.replicas.spec().seed);
    });
    evaluation.group.failures.throw_if_any_failed();
  }
  return result;
}

void check_analyses(const StepSpec& spec, const EvalOptions& eval, const Dataset& dataset) {
  if (const auto* task = dynamic_cast<const TaskDataset*>(&dataset)) {
    check_task(spec, eval, *task);
  }
  if (spec.model.document_mask && (eval.shuffle_draws > 0 || eval.probe.steps > 0)) {
    throw InputError(
        "eval.shuffle_draws and eval.probe_steps treat a window as one text, and so have no "
        "meaning under model.document_mask; set them to 0 there");
  }
  const std::int64_t shortest = shortest_needle_window(dataset);
  const auto has_room = [&](std::int64_t length) { return length >= shortest; };
  if (eval.needles > 0 && !has_room(spec.seq_len) && std::ranges::none_of(eval.lengths, has_room)) {
    throw InputError(fmt::format(
        "eval.needles needs a window of at least {} tokens; add one to eval.lengths", shortest));
  }
  if (eval.sample.tokens > 0) {
    prompt_ids(dataset.tokenizer().get(), eval.sample.prompt);
  }
  if (spec.train.objective != Objective::masked) {
    return;
  }
  for (const std::int64_t limit : {eval.max_tokens, eval.curve_tokens}) {
    if (const std::int64_t tokens = covered_tokens(dataset, Split::valid, limit);
        !masks_any(tokens, spec.train.mask_rate)) {
      throw InputError(fmt::format(
          "train.mask_rate {} hides none of the {} validation tokens; raise it, or score more text",
          spec.train.mask_rate, tokens));
    }
  }
}

}  // namespace posweep
