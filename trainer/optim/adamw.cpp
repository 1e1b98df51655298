#include <ATen/ops/_fused_adamw.h>

#include "trainer/optim/update_rule.h"

namespace posweep {
namespace {

class AdamW final : public UpdateRule {
 public:
  AdamW(double beta1, double beta2, double epsilon)
      : beta1_(beta1), beta2_(beta2), epsilon_(epsilon) {}

  std::vector<std::string> state_names() const override {
    return {"first_moment", "second_moment"};
  }

  void update(const ParameterGroup& group, const UpdateInputs& inputs) const override {
    const std::vector steps(group.values.size(), inputs.divisor.new_full({}, inputs.step));
    at::_fused_adamw_(group.values, group.gradients, group.state.at("first_moment"),
                      group.state.at("second_moment"), {}, steps, inputs.lr, beta1_, beta2_,
                      group.weight_decay, epsilon_ * group.epsilon_scale, /*amsgrad=*/false,
                      /*maximize=*/false, inputs.divisor);
  }

 private:
  double beta1_;
  double beta2_;
  double epsilon_;
};

}  // namespace

std::shared_ptr<const UpdateRule> adamw(double beta1, double beta2, double epsilon) {
  return std::make_shared<AdamW>(beta1, beta2, epsilon);
}

std::shared_ptr<const UpdateRule> read_adamw(Options& options) {
  const double beta1 =
      options.number("beta1", 0.9, Range::fraction(), "AdamW's first-moment decay");
  const double beta2 =
      options.number("beta2", 0.95, Range::fraction(), "AdamW's second-moment decay");
  const double eps = options.number("eps", 1e-8, Range::above(0), "AdamW's epsilon");
  return adamw(beta1, beta2, eps);
}

}  // namespace posweep
