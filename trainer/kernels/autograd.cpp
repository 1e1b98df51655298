#include "trainer/kernels/autograd.h"

#include <torch/csrc/autograd/custom_function.h>

#include <utility>

namespace posweep {
namespace {

struct Closure : torch::CustomClassHolder {
  Tensors outputs;
  std::function<Tensors(const Tensors&)> backward;
  std::vector<std::size_t> wanted;  // the inputs that need a gradient
};

struct FusedOperation : torch::autograd::Function<FusedOperation> {
  static Tensors forward(torch::autograd::AutogradContext* context, at::TensorList /*inputs*/,
                         const c10::intrusive_ptr<Closure>& closure) {
    context->saved_data["closure"] = c10::IValue::make_capsule(closure);
    return std::exchange(closure->outputs, {});
  }

  static Tensors backward(torch::autograd::AutogradContext* context, Tensors gradients) {
    for (at::Tensor& gradient : gradients) {
      gradient = gradient.contiguous();
    }
    const auto closure =
        c10::static_intrusive_pointer_cast<Closure>(context->saved_data.at("closure").toCapsule());
    // Taken out, so that what it holds is freed now and not with the whole graph.
    const Tensors all = std::exchange(closure->backward, {})(gradients);
    Tensors wanted;
    for (const std::size_t input : closure->wanted) {
      wanted.push_back(all.at(input));
    }
    wanted.emplace_back();  // for the closure
    return wanted;
  }
};

}  // namespace

at::Tensor with_gradient(const at::Tensor& output, const Tensors& inputs,
                         std::function<Tensors(const at::Tensor&)> backward) {
  return with_gradients({output}, inputs, [one = std::move(backward)](const Tensors& gradients) {
    return one(gradients[0]);
  })[0];
}

Tensors with_gradients(const Tensors& outputs, const Tensors& inputs,
                       std::function<Tensors(const Tensors&)> backward) {
  if (!at::GradMode::is_enabled()) {
    return outputs;
  }
  const auto closure = c10::make_intrusive<Closure>();
  Tensors tracked;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].defined() && inputs[input].requires_grad()) {
      closure->wanted.push_back(input);
      tracked.push_back(inputs[input]);
    }
  }
  if (tracked.empty()) {
    return outputs;
  }
  closure->outputs = outputs;
  closure->backward = std::move(backward);
  return FusedOperation::apply(at::TensorList(tracked), closure);
}

at::Tensor recomputed(const Tensors& inputs,
                      const std::function<at::Tensor(const Tensors&)>& function) {
  const at::Tensor output = [&] {
    const c10::NoGradGuard no_graph;
    return function(inputs);
  }();
  return with_gradient(output, inputs, [inputs, function](const at::Tensor& gradient) {
    return gradients_of(function, inputs, gradient);
  });
}

Tensors gradients_of(const std::function<at::Tensor(const Tensors&)>& function,
                     const Tensors& inputs, const at::Tensor& gradient) {
  const c10::AutoGradMode with_graph(true);
  Tensors leaves;
  for (const at::Tensor& input : inputs) {
    leaves.push_back(input.defined() ? input.detach().requires_grad_(input.requires_grad())
                                     : input);
  }
  function(leaves).backward(gradient);
  for (at::Tensor& leaf : leaves) {
    leaf = leaf.defined() ? at::Tensor(leaf.grad()) : leaf;
  }
  return leaves;
}

at::Tensor gradient_buffer(const at::Tensor& parameter) {
  TORCH_CHECK(parameter.is_leaf(), "a fused operation takes its weights as they are stored");
  if (!parameter.grad().defined()) {
    parameter.mutable_grad() = parameter.new_zeros(parameter.sizes());
  }
  return parameter.grad();
}

}  // namespace posweep
