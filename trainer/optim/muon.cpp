#include <algorithm>
#include <cmath>

#include "trainer/kernels/product.h"
#include "trainer/optim/update_rule.h"

namespace posweep {
namespace {

/// Five Newton-Schulz steps, which move every singular value of a matrix to about 1.
at::Tensor orthogonalised(const at::Tensor& matrix, at::ScalarType type) {
  if (matrix.size(0) > matrix.size(1)) {
    return orthogonalised(matrix.t().contiguous(), type).t();
  }
  at::Tensor x = matrix.div(matrix.norm().clamp_min(1e-7)).to(type);
  const at::Tensor gram = x.new_empty({x.size(0), x.size(0)});
  for (int step = 0; step < 5; ++step) {  // x = a x + (b A + c A A) x, with A = x x'
    multiply_into(gram, x, x.t());
    const at::Tensor polynomial = gram.mul(-4.7750);
    multiply_into(polynomial, gram.mul(2.0315), gram, /*add=*/true);
    const at::Tensor next = x.mul(3.4445);
    multiply_into(next, polynomial, x, /*add=*/true);
    x = next;
  }
  return x;
}

/// Jordan et al. 2024: a block's matrix moves along its orthogonalised momentum, and all else takes
/// AdamW. The step is scaled to the size of AdamW's (Liu et al. 2025), so one rate serves both.
class Muon final : public UpdateRule {
 public:
  Muon(double momentum, std::shared_ptr<const UpdateRule> others)
      : momentum_(momentum), others_(std::move(others)) {}

  std::vector<std::string> state_names() const override { return others_->state_names(); }
  bool wants_matrices() const override { return true; }

  void update(const ParameterGroup& group, const UpdateInputs& inputs) const override {
    if (!group.matrices) {
      others_->update(group, inputs);
      return;
    }
    for (std::size_t i = 0; i < group.values.size(); ++i) {
      const at::Tensor& gradient = group.gradients[i].div_(inputs.divisor);
      const at::Tensor& mean = group.state.at("first_moment")[i].lerp_(gradient, 1 - momentum_);
      const double scale = 0.2 * std::sqrt(std::max(gradient.size(0), gradient.size(1)));
      group.values[i]
          .mul_(1 - (inputs.lr * group.weight_decay))
          .add_(orthogonalised(gradient.lerp(mean, momentum_), inputs.product_type),
                -inputs.lr * scale);
    }
  }

 private:
  double momentum_;
  std::shared_ptr<const UpdateRule> others_;
};

}  // namespace

std::shared_ptr<const UpdateRule> read_muon(Options& options) {
  const double momentum = options.number("muon_momentum", 0.95, Range::fraction(), "of muon");
  const auto chosen = [&](const char* key) { return options.resolved().at(key).as_number(key); };
  return std::make_shared<Muon>(momentum, adamw(chosen("beta1"), chosen("beta2"), chosen("eps")));
}

}  // namespace posweep
