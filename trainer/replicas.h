#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <vector>

#include "trainer/flat_layout.h"
#include "trainer/model/transformer.h"
#include "trainer/work_plan.h"

namespace posweep {

/// A rank's copy of the weights, and the lanes of its WorkPlan that compute with them.
class Replicas {
 public:
  /// The weights are zero until initialise() or a checkpoint sets them.
  Replicas(const RunSpec& spec, std::int64_t vocabulary_size, const EncodingTable& encodings,
           WorkPlan plan, at::Device device);

  void initialise();
  /// Gives each lane a buffer for gradients, and returns them.
  std::vector<at::Tensor> enable_gradients();

  void set_micro_batch(std::int64_t sequences) { plan_.micro_batch = sequences; }

  const RunSpec& spec() const { return spec_; }
  const WorkPlan& plan() const { return plan_; }
  const FlatLayout& layout() const { return layout_; }
  const at::Tensor& values() const { return values_; }
  at::Device device() const { return values_.device(); }
  const Transformer& model(std::int64_t lane = 0) const { return *models_[lane]; }

  /// A lane's share of rows of `length` tokens, cut into micro-batches.
  std::vector<Share> micro_batches(Share rows, std::int64_t length, std::int64_t lane) const;
  /// Calls task(lane, rows) for each of them: the lanes side by side, each in order.
  void for_micro_batches(Share rows, std::int64_t length,
                         const std::function<void(std::int64_t, Share)>& task) const;

 private:
  RunSpec spec_;
  WorkPlan plan_;
  std::vector<std::unique_ptr<Transformer>> models_;
  FlatLayout layout_;
  at::Tensor values_;
};

}  // namespace posweep
