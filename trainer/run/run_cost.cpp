#include "trainer/run/run_cost.h"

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

std::int64_t step_count(const TrainOptions& train, std::int64_t shared_params) {
  if (train.budget_unit == BudgetUnit::steps) {
    return std::llround(train.budget);
  }
  const double tokens =
      train.budget *
      (train.budget_unit == BudgetUnit::tokens ? 1 : static_cast<double>(shared_params));
  if (tokens / static_cast<double>(train.batch_tokens) >= 1e9) {
    throw InputError(
        "train.tokens_per_param takes a billion steps or more; lower it or raise "
        "train.batch_tokens");
  }
  return std::max<std::int64_t>(1, divide_up(std::llround(tokens), train.batch_tokens));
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
  std::int64_t shared_params = 0;  // so that every encoding of a size gets the same budget
  std::int64_t matrix_weights = 0;
  for (const auto& slot : model.parameters()) {
    const bool table = slot->role == Role::token_table || slot->role == Role::position_table;
    cost.params += slot->size();
    cost.non_embedding_params += table ? 0 : slot->size();
    shared_params += slot->name.starts_with("encoding.") ? 0 : slot->size();
    matrix_weights += slot->role == Role::matrix ? slot->size() : 0;
  }
  const ModelOptions& shape = spec.model;
  // Every token passes an adaptive softmax's first level; its rare bands add little.
  const std::int64_t head_rows =
      shape.adaptive_cutoffs.empty() ? vocabulary_size : shape.adaptive_cutoffs[0];
  cost.flops_per_token = 6 * (static_cast<double>(matrix_weights + (head_rows * shape.width)) +
                              (pairs_per_token(spec, data) * static_cast<double>(shape.width)));
  cost.steps = step_count(spec.train, shared_params);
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
