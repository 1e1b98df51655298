#include "trainer/optimizer.h"

#include <ATen/ops/_fused_adamw.h>

#include "trainer/schedule.h"

namespace posweep {
namespace {

bool decays(const ParameterSlot& slot) {
  return slot.role == Role::matrix || slot.role == Role::token_table;
}

}  // namespace

Optimizer::Optimizer(const TrainOptions& train, std::int64_t steps, const FlatLayout& layout,
                     Share range, const at::Tensor& values, const at::Tensor& gradients)
    : train_(train), steps_(steps), range_(range), groups_{{0}, {train.weight_decay}} {
  const auto names = train.optimizer == OptimizerKind::adamw
                         ? std::vector{"first_moment", "second_moment"}
                         : std::vector{"velocity"};
  for (const char* name : names) {
    state_[name] = values.new_zeros({range.count});
  }
  const ParameterList& parameters = layout.parameters();
  for (std::size_t first = 0, last = 0; first < parameters.size(); first = ++last) {
    const bool decayed = decays(*parameters[first]);
    while (last + 1 < parameters.size() && decays(*parameters[last + 1]) == decayed) {
      ++last;
    }
    const std::int64_t start = layout.place(first).first;
    const Share stretch = overlap({start, layout.place(last).end() - start}, range);
    if (stretch.count > 0) {
      Group& group = groups_[decayed ? 1 : 0];
      group.values.push_back(values.narrow(0, stretch.first, stretch.count));
      group.gradients.push_back(gradients.narrow(0, stretch.first, stretch.count));
      for (const auto& [name, buffer] : state_) {
        group.state[name].push_back(buffer.narrow(0, stretch.first - range.first, stretch.count));
      }
    }
  }
  std::erase_if(groups_, [](const Group& group) { return group.values.empty(); });
}

void Optimizer::update(std::int64_t step, const at::Tensor& divisor) {
  for (Group& group : groups_) {
    if (train_.optimizer == OptimizerKind::adamw) {
      update_adamw(group, step, divisor);
    } else {
      update_nesterov(group, step, divisor);
    }
  }
}

void Optimizer::update_adamw(Group& group, std::int64_t step, const at::Tensor& divisor) const {
  const std::vector steps(group.values.size(), divisor.new_full({}, step));
  at::_fused_adamw_(group.values, group.gradients, group.state["first_moment"],
                    group.state["second_moment"], {}, steps, learning_rate(train_, step, steps_),
                    train_.beta1, train_.beta2, group.weight_decay, train_.eps, /*amsgrad=*/false,
                    /*maximize=*/false, divisor);
}

/// As in fairseq, the velocity includes the rate, and is corrected when the rate changes.
void Optimizer::update_nesterov(Group& group, std::int64_t step, const at::Tensor& divisor) const {
  const double lr = learning_rate(train_, step, steps_);
  const double mu = train_.momentum;
  const double carried = step == 1 ? 0 : mu * lr / learning_rate(train_, step - 1, steps_);
  for (std::size_t i = 0; i < group.values.size(); ++i) {
    const at::Tensor& gradient = group.gradients[i].div_(divisor);
    const at::Tensor& velocity = group.state["velocity"][i];
    group.values[i].mul_(1 - (lr * group.weight_decay));
    group.values[i].add_(velocity, mu * carried).add_(gradient, -(1 + mu) * lr);
    velocity.mul_(carried).add_(gradient, -lr);
  }
}

}  // namespace posweep
