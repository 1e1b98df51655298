#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_div.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

#include "trainer/kernels/limits.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/tensors.h"
#include "trainer/optim/update_rule.h"

namespace posweep {
namespace {

constexpr int kNewtonSchulzSteps = 5;

/// beta c + alpha a b, for stacks.
at::Tensor plus_product(double beta, const at::Tensor& c, double alpha, const at::Tensor& a,
                        const at::Tensor& b) {
  if (!c.is_cpu()) {
    return c.baddbmm(a, b, beta, alpha);
  }
  const at::Tensor sum = c.mul(beta);
  multiply_into(sum, alpha == 1 ? a : a.mul(alpha), b, /*add=*/true);
  return sum;
}

/// Newton-Schulz steps, which move every singular value of each matrix in a stack to about 1.
at::Tensor orthogonalised(const at::Tensor& stack, at::ScalarType type) {
  if (stack.size(1) > stack.size(2)) {
    return orthogonalised(stack.mT().contiguous(), type).mT();
  }
  const at::Tensor norms = at::linalg_vector_norm(stack, 2, {1, 2}, /*keepdim=*/true);
  at::Tensor x = stack.div(norms.clamp_min(1e-7)).to(type);
  const at::Tensor gram = x.new_empty({x.size(0), x.size(1), x.size(1)});
  for (int step = 0; step < kNewtonSchulzSteps;
       ++step) {  // x = a x + (b A + c A A) x, with A = x x'
    multiply_into(gram, x, x.mT());
    x = plus_product(3.4445, x, 1, plus_product(-4.7750, gram, 2.0315, gram, gram), x);
  }
  return x;
}

/// Groups the indices of same-shaped matrices into batches. On a GPU a small product costs less
/// than its kernel launch. On a CPU each matrix stays alone, which suits the cache.
std::vector<std::vector<std::size_t>> stacks_of(const Tensors& matrices) {
  std::vector<std::vector<std::size_t>> stacks;
  for (std::size_t index = 0; const at::Tensor& matrix : matrices) {
    const auto open = std::ranges::find_if(stacks, [&](const std::vector<std::size_t>& stack) {
      return !matrix.is_cpu() && matrices[stack[0]].sizes() == matrix.sizes() &&
             (std::ssize(stack) + 1) * matrix.numel() <= kValuesPerMuonStack;
    });
    (open == stacks.end() ? stacks.emplace_back() : *open).push_back(index++);
  }
  return stacks;
}

/// Jordan et al. 2024: a block's matrix moves along its orthogonalised momentum, and all else takes
/// AdamW. The step is scaled to the size of AdamW's (Liu et al. 2025), so one rate serves both.
class Muon final : public UpdateRule {
 public:
  Muon(double momentum, std::shared_ptr<const UpdateRule> others)
      : momentum_(momentum), others_(std::move(others)) {}

  std::vector<std::string> state_names() const override { return others_->state_names(); }
  bool wants_matrices() const override { return true; }
  double flops(double rows, double columns) const override {
    const auto [fewer, more] = std::minmax(rows, columns);
    return kNewtonSchulzSteps * 2 * fewer * fewer * ((2 * more) + fewer);
  }

  void update(const ParameterGroup& group, const UpdateInputs& inputs) const override {
    if (!group.matrices) {
      others_->update(group, inputs);
      return;
    }
    const Tensors& means = group.state.at("first_moment");
    at::_foreach_div_(group.gradients, inputs.divisor);
    at::_foreach_lerp_(means, group.gradients, 1 - momentum_);
    at::_foreach_lerp_(group.gradients, means, momentum_);
    at::_foreach_mul_(group.values, 1 - (inputs.lr * group.weight_decay));
    for (const std::vector<std::size_t>& stack : stacks_of(group.values)) {
      Tensors values;
      Tensors directions;
      for (const std::size_t index : stack) {
        values.push_back(group.values[index]);
        directions.push_back(group.gradients[index]);
      }
      // Match the weights' dtype and layout, or _foreach_add_ falls back to one call per matrix.
      const at::Tensor steps =
          orthogonalised(at::stack(directions), inputs.product_type).contiguous().to(at::kFloat);
      const double scale = 0.2 * std::sqrt(std::max(steps.size(1), steps.size(2)));
      at::_foreach_add_(values, steps.unbind(), -inputs.lr * scale);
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
