#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "trainer/flat_layout.h"
#include "trainer/run_spec.h"

namespace posweep {

/// AdamW or Nesterov momentum over one range of the flat buffers: all of it, or a rank's shard.
class Optimizer {
 public:
  Optimizer(const TrainOptions& train, std::int64_t steps, const FlatLayout& layout, Share range,
            const at::Tensor& values, const at::Tensor& gradients);

  /// Takes step `step`, from 1, along the gradients divided by `divisor`. That is a float32 scalar
  /// on their device, so that the host need not wait for it.
  void update(std::int64_t step, const at::Tensor& divisor);

  Share range() const { return range_; }
  /// Buffers over range(), by the names that checkpoints store them under.
  const std::map<std::string, at::Tensor>& state() const { return state_; }

 private:
  /// The stretches of each buffer that share a weight decay.
  struct Group {
    double weight_decay = 0;
    std::vector<at::Tensor> values;
    std::vector<at::Tensor> gradients;
    std::map<std::string, std::vector<at::Tensor>> state;
  };

  void update_adamw(Group& group, std::int64_t step, const at::Tensor& divisor) const;
  void update_nesterov(Group& group, std::int64_t step, const at::Tensor& divisor) const;

  TrainOptions train_;
  std::int64_t steps_;
  Share range_;
  std::map<std::string, at::Tensor> state_;
  std::vector<Group> groups_;
};

}  // namespace posweep
