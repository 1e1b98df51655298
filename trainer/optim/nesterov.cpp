#include "trainer/optim/update_rule.h"

namespace posweep {
namespace {

/// As in fairseq, the velocity includes the rate, and is corrected when the rate changes.
class Nesterov final : public UpdateRule {
 public:
  explicit Nesterov(double momentum) : momentum_(momentum) {}

  std::vector<std::string> state_names() const override { return {"velocity"}; }

  void update(const ParameterGroup& group, const UpdateInputs& inputs) const override {
    const double lr = inputs.lr;
    const double carried = inputs.step == 1 ? 0 : momentum_ * lr / inputs.previous_lr;
    for (std::size_t i = 0; i < group.values.size(); ++i) {
      const at::Tensor& gradient = group.gradients[i].div_(inputs.divisor);
      const at::Tensor& velocity = group.state.at("velocity")[i];
      group.values[i].mul_(1 - (lr * group.weight_decay));
      group.values[i].add_(velocity, momentum_ * carried).add_(gradient, -(1 + momentum_) * lr);
      velocity.mul_(carried).add_(gradient, -lr);
    }
  }

 private:
  double momentum_;
};

}  // namespace

std::shared_ptr<const UpdateRule> read_nesterov(Options& options) {
  return std::make_shared<Nesterov>(
      options.number("momentum", 0.99, Range::fraction(), "of nesterov"));
}

}  // namespace posweep
