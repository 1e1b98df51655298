#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/options.h"

namespace posweep {

/// The slices of the flat buffers that share their optimizer settings.
struct ParameterGroup {
  double weight_decay = 0;
  bool matrices = false;     // each slice is one whole matrix of a block, in its shape
  double rate_scale = 1;     // already applied to UpdateInputs::lr
  double epsilon_scale = 1;  // of a rule that has one
  std::vector<at::Tensor> values;
  std::vector<at::Tensor> gradients;
  std::map<std::string, std::vector<at::Tensor>> state;  // by UpdateRule::state_names()
};

struct UpdateInputs {
  std::int64_t step = 0;  // from 1
  double lr = 0;
  double previous_lr = 0;  // meaningless at step 1
  /// Divides the gradients, to average and clip them. It is a float32 scalar on their device, so
  /// that the host need not synchronize.
  at::Tensor divisor;
  at::ScalarType product_type = at::kFloat;  // for a rule's own matrix products
};

/// An optimizer's formula, with its own options. The table in options.cpp lists them.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Its buffers, each of a float32 per weight, by the names that checkpoints store them under.
  virtual std::vector<std::string> state_names() const = 0;
  /// Whether the blocks' matrices are to come as a group of their own.
  virtual bool wants_matrices() const { return false; }
  /// The matrix products of one update of such a matrix.
  virtual double flops(double /*rows*/, double /*columns*/) const { return 0; }
  virtual void update(const ParameterGroup& group, const UpdateInputs& inputs) const = 0;
};

std::shared_ptr<const UpdateRule> adamw(double beta1, double beta2, double epsilon);
std::shared_ptr<const UpdateRule> read_adamw(Options& options);
std::shared_ptr<const UpdateRule> read_nesterov(Options& options);
std::shared_ptr<const UpdateRule> read_muon(Options& options);

}  // namespace posweep
