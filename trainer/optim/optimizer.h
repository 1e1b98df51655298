#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "trainer/model/flat_layout.h"
#include "trainer/optim/options.h"
#include "trainer/optim/update_rule.h"

namespace posweep {

/// An update rule and its schedule, over one range of the flat buffers: all of it, or a rank's
/// shard.
class Optimizer {
 public:
  Optimizer(const OptimizerOptions& options, std::int64_t steps, const FlatLayout& layout,
            IndexRange range, const at::Tensor& values, const at::Tensor& gradients,
            at::ScalarType product_type = at::kFloat);

  /// Takes step `step`, from 1, along the gradients divided by `divisor`, as in UpdateInputs.
  void update(std::int64_t step, const at::Tensor& divisor);

  IndexRange range() const { return range_; }
  /// Buffers over range(), by the names that checkpoints store them under.
  const std::map<std::string, at::Tensor>& state() const { return state_; }

 private:
  OptimizerOptions options_;
  std::int64_t steps_;
  IndexRange range_;
  at::ScalarType product_type_;
  std::map<std::string, at::Tensor> state_;
  std::vector<ParameterGroup> groups_;
};

}  // namespace posweep
