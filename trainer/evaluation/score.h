#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "datasets/dataset.h"
#include "dist/tensors/process_group.h"
#include "trainer/evaluation/score_journal.h"
#include "trainer/step/replicas.h"

namespace posweep {

struct LossSum {
  double loss = 0;  // nats
  double targets = 0;

  double mean() const { return loss / targets; }
  void operator+=(const LossSum& more) { *this = {loss + more.loss, targets + more.targets}; }
};

struct Scores {
  LossSum all;
  std::vector<LossSum> by_subset;
  std::vector<LossSum> by_position;  // in the row
  double rows = 0;                   // that have a target
  double right_targets = 0;          // that are the model's first choice
  double exact_rows = 0;             // in which all are
};

/// Rows to be scored, made on demand.
struct Rows {
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::function<Batch(std::int64_t first, std::int64_t count)> make;
  std::int64_t subsets = 0;
  bool count_right_answers = false;
};

Rows windows_of(const Dataset& dataset, Split split, const WindowPlan& plan);

/// The one way in which a model is evaluated. Every rank calls it and gets the same sums; each row
/// is scored by exactly one of them.
Scores score(const Replicas& replicas, const Rows& rows, ProcessGroup group,
             ScoreJournal* journal = nullptr);

/// Scores a split's windows under the run's objective, causal or masked.
Scores score_split(const Replicas& replicas, const Dataset& dataset, Split split,
                   const WindowPlan& plan, ProcessGroup group, ScoreJournal* journal = nullptr);

/// The tokens that a plan with this `max_tokens` covers.
std::int64_t covered_tokens(const Dataset& dataset, Split split, std::int64_t max_tokens);

}  // namespace posweep
