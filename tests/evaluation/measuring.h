#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tests/trainer/rig.h"
#include "trainer/evaluation/analyses.h"

namespace posweep::testing {

inline Evaluation evaluation_of(Rig& rig) {
  return {rig.replicas, *rig.dataset, rig.process_group(), rig.spec.eval};
}

inline std::vector<Metric> measure(Rig& rig) { return evaluate_run(evaluation_of(rig)).metrics; }

/// The first row with these names; a `length` of 0 stands for any.
inline Metric row_of(const std::vector<Metric>& rows, const std::string& metric,
                     const std::string& subset = "", std::int64_t length = 0) {
  for (const Metric& row : rows) {
    if (row.metric == metric && row.subset == subset && (length == 0 || row.eval_len == length)) {
      return row;
    }
  }
  throw std::out_of_range("no row " + metric + " " + subset);
}

inline std::vector<std::int64_t> validation_tokens(const Dataset& dataset) {
  const std::int64_t targets = dataset.token_count(Split::valid) - 1;
  Batch all = dataset.evaluation_batch(Split::valid, {targets, targets}, 0, 1);
  all.inputs.push_back(all.targets.back());
  return all.inputs;
}

/// Log-probabilities [T, V] of one row, from the model's whole logits.
inline at::Tensor predictions(const Rig& rig, const std::vector<std::int64_t>& inputs) {
  const Batch row{.rows = 1,
                  .length = std::ssize(inputs),
                  .inputs = inputs,
                  .targets = inputs,
                  .sample_ids = {0}};
  return rig.logits(row)[0].to(at::kDouble).log_softmax(1);
}

}  // namespace posweep::testing
