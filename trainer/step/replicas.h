#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <vector>

#include "trainer/model/flat_layout.h"
#include "trainer/model/transformer.h"
#include "trainer/step/work_plan.h"

namespace posweep {

/// A rank's copy of the weights, and the workers of its WorkPlan that compute with them.
class Replicas {
 public:
  /// The weights are zero until initialise() or a checkpoint sets them.
  Replicas(const StepSpec& spec, std::int64_t vocabulary_size, WorkPlan plan, at::Device device);

  void initialise();
  /// Gives each worker a buffer for gradients, and returns them.
  std::vector<at::Tensor> enable_gradients();

  /// Runs `passes`, which must not change the weights: in bf16 they share one rounded copy.
  void with_fixed_weights(const std::function<void()>& passes);

  void set_micro_batch(std::int64_t sequences) { plan_.micro_batch = sequences; }

  const StepSpec& spec() const { return spec_; }
  const WorkPlan& plan() const { return plan_; }
  const FlatLayout& layout() const { return layout_; }
  const at::Tensor& values() const { return values_; }
  at::Device device() const { return values_.device(); }
  const Transformer& model(std::int64_t worker = 0) const { return *models_[worker]; }

  /// A worker's share of rows of `length` tokens, cut into micro-batches.
  std::vector<IndexRange> micro_batches(IndexRange rows, std::int64_t length,
                                        std::int64_t worker) const;
  /// Calls task(worker, rows) for each of them: the workers side by side, each in order.
  void for_micro_batches(IndexRange rows, std::int64_t length,
                         const std::function<void(std::int64_t, IndexRange)>& task) const;

 private:
  StepSpec spec_;
  WorkPlan plan_;
  std::shared_ptr<Kernels> kernels_;
  std::vector<std::unique_ptr<Transformer>> models_;
  FlatLayout layout_;
  at::Tensor values_;
};

}  // namespace posweep
