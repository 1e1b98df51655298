#include "trainer/evaluation/extrapolation.h"

#include <algorithm>

#include "datasets/documents.h"

namespace posweep {
namespace {

/// [rows, length]: how many tokens each position sees.
std::vector<std::int64_t> contexts_of(const Batch& batch, bool document_mask) {
  std::vector<std::int64_t> contexts =
      document_mask ? document_bounds(batch) : std::vector<std::int64_t>();
  contexts.resize(batch.inputs.size());  // This keeps the documents' starts.
  for (std::int64_t offset = 0; std::int64_t& context : contexts) {
    context = (offset++ % batch.length) + 1 - context;
  }
  return contexts;
}

template <typename Value>
void keep_last_columns(std::vector<Value>& rows, std::int64_t length, std::int64_t kept) {
  std::vector<Value> rest;
  for (auto row = rows.begin(); row != rows.end(); row += length) {
    rest.insert(rest.end(), row + (length - kept), row + length);
  }
  rows = std::move(rest);
}

}  // namespace

std::int64_t longest_context(const Evaluation& evaluation, const WindowPlan& plan) {
  const Rows windows = windows_of(evaluation.dataset, evaluation.split, plan);
  std::int64_t longest = 0;
  for (std::int64_t row = 0; row < windows.count && longest < plan.length; ++row) {
    const Batch batch = windows.make(row, 1);
    const auto contexts = contexts_of(batch, evaluation.replicas.spec().model.document_mask);
    for (std::size_t offset = 0; offset < contexts.size(); ++offset) {
      longest = std::max(longest, batch.targets[offset] == kIgnoredTarget ? 0 : contexts[offset]);
    }
  }
  return longest;
}

WindowPlan sliding_windows(const Evaluation& evaluation) {
  // Half a window doubles the work. A window under twice the training length slides by less, so
  // that its targets still see beyond that length, at up to 8 times the work.
  const std::int64_t length = evaluation.length;
  const std::int64_t surplus = length - evaluation.replicas.spec().seq_len;
  const std::int64_t stride =
      surplus > 0 ? std::clamp(surplus, length / 8, length / 2) : length / 2;
  return {length, std::max<std::int64_t>(1, stride), evaluation.options.max_tokens};
}

Rows long_context_rows(const Evaluation& evaluation) {
  const StepSpec& spec = evaluation.replicas.spec();
  WindowPlan plan = sliding_windows(evaluation);
  const std::int64_t length = plan.length;
  // At the training length, longer windows pick the targets, and then lose their first tokens.
  plan.length += length == spec.seq_len ? plan.stride : 0;
  Rows rows = windows_of(evaluation.dataset, evaluation.split, plan);
  rows.length = length;
  rows.make = [&spec, length, make = rows.make](std::int64_t first, std::int64_t count) {
    Batch batch = make(first, count);
    const std::vector<std::int64_t> contexts = contexts_of(batch, spec.model.document_mask);
    for (std::size_t offset = 0; offset < contexts.size(); ++offset) {
      batch.targets[offset] =
          contexts[offset] > spec.seq_len ? batch.targets[offset] : kIgnoredTarget;
    }
    keep_last_columns(batch.inputs, batch.length, length);
    keep_last_columns(batch.targets, batch.length, length);
    keep_last_columns(batch.subsets, batch.length, length);
    batch.length = length;
    return batch;
  };
  return rows;
}

}  // namespace posweep
