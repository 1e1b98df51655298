#include "trainer/run/run_cost.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "datasets/documents.h"
#include "support/errors.h"
#include "support/numbers.h"
#include "trainer/model/transformer.h"
#include "trainer/optim/update_rule.h"
#include "trainer/step/work_plan.h"

namespace posweep {
namespace {

/// Enough for a median that the first, slow steps do not move.
constexpr std::int64_t kTimingSteps = 30;

/// Without the encoding's, and in a shape that no rival has changed, so that all get one budget.
double shared_params(const RunSpec& spec, std::int64_t vocabulary_size) {
  ModelSpec shared = spec.model_spec();
  shared.options = spec.budget_model.value_or(spec.model);
  shared.encoding = Config::text("none");
  const Transformer model(shared, vocabulary_size);
  std::int64_t count = 0;
  for (const auto& slot : model.parameters()) {
    count += slot->size();
  }
  return static_cast<double>(count);
}

std::int64_t step_count(const RunSpec& spec, std::int64_t vocabulary_size, double flops_per_token) {
  const TrainOptions& train = spec.train;
  const auto batch = static_cast<double>(train.batch_tokens);
  double steps = train.budget;
  switch (train.budget_unit) {
    case BudgetUnit::steps:
      break;
    case BudgetUnit::tokens:
      steps = std::ceil(train.budget / batch);
      break;
    case BudgetUnit::tokens_per_param:
      steps = std::ceil(std::round(train.budget * shared_params(spec, vocabulary_size)) / batch);
      break;
    case BudgetUnit::flops:
      steps = train.budget / (flops_per_token * batch);
      break;
    case BudgetUnit::minutes:
      steps = train.is_timing() ? kTimingSteps : 60 * train.budget / train.step_seconds;
  }
  const char* key = kBudgetKeys.at(static_cast<std::size_t>(train.budget_unit));
  if (steps > kMaxSteps) {
    throw InputError(fmt::format(
        "train.{} takes a billion steps or more; lower it or raise train.batch_tokens", key));
  }
  if (steps < 1 && train.budget_unit >= BudgetUnit::flops) {
    throw InputError(fmt::format(
        "train.{} is less than one step takes; raise it or lower train.batch_tokens", key));
  }
  return std::max<std::int64_t>(1, std::llround(steps));
}

/// Mean query-key pairs per token, summed over layers. A document of n tokens counts n^2 pairs,
/// minus the (n - w)^2 that lie beyond a sliding window w.
double pairs_per_token(const RunSpec& spec, const Dataset* data) {
  std::vector lengths = {spec.seq_len};
  std::int64_t rows = 1;
  if (spec.model.document_mask && data != nullptr) {
    rows = divide_up(1 << 16, spec.seq_len);
    const auto bounds = document_bounds(data->training_batch(0, spec.seq_len, 0, rows));
    lengths.clear();
    for (std::size_t at = 0, count = bounds.size() / 2; at < count; at += lengths.back()) {
      lengths.push_back(bounds[count + at] - bounds[at]);
    }
  }
  double pairs = 0;
  for (const std::int64_t window : spec.windows) {
    for (const std::int64_t n : lengths) {
      const std::int64_t beyond = window > 0 ? std::max<std::int64_t>(0, n - window) : 0;
      pairs += static_cast<double>((n * n) - (beyond * beyond));
    }
  }
  return pairs / static_cast<double>(rows * spec.seq_len);
}

}  // namespace

RunCost run_cost(const RunSpec& spec, std::int64_t vocabulary_size, int threads,
                 const Dataset* data) {
  const Transformer model(spec.model_spec(), vocabulary_size);
  RunCost cost;
  double update_flops = 0;
  std::int64_t matrix_weights = 0;
  for (const auto& slot : model.parameters()) {
    const bool table = slot->role == Role::token_table || slot->role == Role::position_table;
    cost.params += slot->size();
    cost.non_embedding_params += table ? 0 : slot->size();
    for (const std::int64_t rows : slot->stacked_rows) {
      update_flops +=
          spec.train.rule->flops(static_cast<double>(rows), static_cast<double>(slot->shape[1]));
    }
    matrix_weights += slot->role == Role::matrix ? slot->size() : 0;
  }
  const ModelOptions& shape = spec.model;
  // Every token passes an adaptive softmax's first level; its rare bands add little.
  const std::int64_t head_rows =
      shape.adaptive_cutoffs.empty() ? vocabulary_size : shape.adaptive_cutoffs[0];
  cost.flops_per_token =
      6 * (static_cast<double>(matrix_weights + (head_rows * shape.width)) +
           (pairs_per_token(spec, data) * static_cast<double>(shape.attention_width())));
  // The usual count leaves the optimizer out, which would give Muon its products for nothing.
  if (spec.train.budget_unit == BudgetUnit::flops) {
    cost.flops_per_token += update_flops / static_cast<double>(spec.train.batch_tokens);
  }
  cost.steps = step_count(spec, vocabulary_size, cost.flops_per_token);
  cost.tokens = cost.steps * spec.train.batch_tokens;

  const MemoryModel memory(spec, cost.params, vocabulary_size, spec.parallel.ranks_per_run);
  cost.memory_bytes = memory.peak_bytes(
      plan_work(spec, memory, {.ranks = spec.parallel.ranks_per_run, .threads = threads}));

  const double weights = 4 * static_cast<double>(cost.params);
  cost.checkpoint_bytes = weights * static_cast<double>(1 + spec.train.rule->state_names().size());
  const std::int64_t periodic =
      spec.checkpoint.every > 0 ? divide_up(cost.steps, spec.checkpoint.every) : 1;
  switch (spec.checkpoint.keep) {
    case Keep::weights:
      cost.finished_bytes = weights;
      break;
    case Keep::last:
      cost.finished_bytes = weights + cost.checkpoint_bytes;
      break;
    case Keep::all:
      cost.finished_bytes = weights + (static_cast<double>(periodic) * cost.checkpoint_bytes);
      break;
    case Keep::none:
      break;
  }
  cost.finished_bytes += spec.train.decay == Decay::wsd ? cost.checkpoint_bytes : 0;  // the trunk's
  return cost;
}

}  // namespace posweep
