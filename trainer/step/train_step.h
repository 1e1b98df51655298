#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "datasets/dataset.h"
#include "dist/tensors/process_group.h"
#include "trainer/optim/optimizer.h"
#include "trainer/step/captured_pass.h"
#include "trainer/step/replicas.h"

namespace posweep {

struct StepResult {
  double loss = 0;           // per target, over the whole batch
  double gradient_norm = 0;  // of that loss, before clipping
};

/// The training step.
class TrainStep {
 public:
  TrainStep(Replicas& replicas, const Dataset& dataset, std::int64_t steps, ProcessGroup group,
            std::int64_t bucket_values = GradientBuckets::kBucketValues);

  /// Sets the weights and the optimizer's state to those of step 0.
  void start_afresh();

  /// Every rank calls this with the same step, from 1, and gets the same result. A rank's failure
  /// is thrown on all as an AgreedFailure. If a GPU runs out of memory, all ranks halve the
  /// micro-batch and take the step again.
  StepResult run(std::int64_t step);

  /// The first half of run(): leaves the gradient of the batch's summed loss in gradients(), and
  /// returns that sum on the device, and the number of targets, both for this rank's rows only.
  /// The sum is undefined after a failure, or where memory ran out.
  std::pair<at::Tensor, std::int64_t> compute_gradients(std::int64_t step);

  const at::Tensor& gradients() const { return gradients_.front(); }
  const Optimizer& optimizer() const { return optimizer_; }
  bool sharded() const { return shards_ > 1; }
  /// Whether the latest step was the replay of a graph.
  bool captured() const { return graph_ != nullptr; }

 private:
  IndexRange own_rows(std::int64_t step) const;
  /// Reads a step's first micro-batch while a GPU is still busy with the step before. Later ones
  /// are read during the passes that precede them in any case.
  void prefetch(std::int64_t step);
  PassInputs inputs_of(std::int64_t step, IndexRange rows);
  /// compute_gradients(), by a graph or else micro-batch by micro-batch.
  std::pair<at::Tensor, std::int64_t> replay_or_accumulate(std::int64_t step);

  Replicas& replicas_;
  const Dataset& dataset_;
  ProcessGroup group_;
  int shards_;
  std::vector<at::Tensor> gradients_;  // per worker
  GradientBuckets buckets_;
  Optimizer optimizer_;
  std::optional<std::pair<std::int64_t, Batch>> prefetched_;  // with its first row
  bool may_capture_;                                          // until it has been tried
  std::unique_ptr<CapturedPass> graph_;
};

}  // namespace posweep
