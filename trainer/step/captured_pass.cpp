#include "trainer/step/captured_pass.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <cmath>

#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace {

/// The most weights in the blocks' matrices for which a graph is used: up to the size `25m`. In
/// larger models the kernels take longer than their launches, so a graph gains little.
constexpr std::int64_t kMaxParams = 30'000'000;

/// Describes the worst mismatch of two flat gradients, or returns "". Each parameter is compared
/// alone, so that an encoding's small ones are not swamped. `floor` covers gradients that cancel to
/// zero and hold only the noise of PyTorch's nondeterministic bf16 sums.
std::string difference(const FlatLayout& layout, const at::Tensor& found,
                       const at::Tensor& expected) {
  const at::Tensor floor = 1e-4 * expected.norm();
  Tensors by_parameter;
  for (std::size_t index = 0; index < layout.parameters().size(); ++index) {
    const at::Tensor part = layout.view(expected, index);
    by_parameter.push_back(layout.view(found, index).sub(part).norm() / (part.norm() + floor));
  }
  const at::Tensor errors = at::stack(by_parameter);
  // A pass that has no finite gradient, or none at all, shows nothing about its graph.
  if (errors.le(1e-2).all().item<bool>() || !std::isnormal(floor.item<double>())) {
    return "";
  }
  return fmt::format("the gradient of {} differs by {:.0e}",
                     layout.parameters()[errors.argmax().item<std::int64_t>()]->name,
                     errors.max().item<double>());
}

}  // namespace

bool CapturedPass::suits(const Replicas& replicas) {
  const StepSpec& spec = replicas.spec();
  const ModelOptions& model = spec.model;
  const std::int64_t params = model.layers * model.width * (4 * model.width + 2 * model.ffn_width);
  // The masked objective and the adaptive softmax score a few rows, in a number that varies.
  return replicas.plan().kernels.capture != nullptr && spec.train.kernels != KernelChoice::plain &&
         params <= kMaxParams &&
         replicas.plan().micro_batch * spec.seq_len >= spec.train.batch_tokens &&
         spec.train.objective == Objective::causal && model.adaptive_cutoffs.empty() &&
         replicas.model().encoding().traits().varies_with != VariesWith::anything;
}

std::unique_ptr<CapturedPass> CapturedPass::try_to_make(Replicas& replicas,
                                                        const at::Tensor& gradients,
                                                        const PassInputs& first,
                                                        const PassInputs& other) {
  auto made = std::make_unique<CapturedPass>(replicas, other);
  const auto pass = [&] {
    gradients.zero_();
    replicas.with_fixed_weights(
        [&] { made->loss_ = replicas.model().backpropagate(made->buffers_); });
  };
  pass();  // which also makes the position tables and dropout's buffers
  const auto loss = made->loss_.item<double>();
  const at::Tensor expected = gradients.clone();

  std::string fault;
  try {
    made->buffers_.refill(first.batch, first.random);
    made->replay_ = replicas.plan().kernels.capture(pass);
    const double loss_error = std::abs(made->replay(other).item<double>() - loss);
    fault = std::isfinite(loss) && !(loss_error <= 1e-6 * loss)
                ? fmt::format("the loss differs by {:.0e}", loss_error / loss)
                : difference(replicas.layout(), gradients, expected);
  } catch (const c10::OutOfMemoryError&) {
    return nullptr;  // a step that fills the card is not bound by launches
  } catch (const c10::Error& error) {
    fault = split(error.what_without_backtrace(), '\n').front();
  }
  if (fault.empty()) {
    return made;
  }
  warn(fmt::format(
      "a step fails as a CUDA graph ({}), so this run launches each kernel; if the encoding is "
      "yours, it may use a value on the host, and otherwise please report this",
      fault));
  return nullptr;
}

CapturedPass::CapturedPass(const Replicas& replicas, const PassInputs& inputs)
    : vocabulary_size_(replicas.model().vocabulary_size()),
      buffers_(inputs.batch, replicas.device(), inputs.random, /*training=*/true) {
  check_targets(buffers_.targets, vocabulary_size_);
  buffers_.targets = upload(buffers_.targets, replicas.device());
}

at::Tensor CapturedPass::replay(const PassInputs& inputs) {
  check_targets(at::tensor(inputs.batch.targets, at::kLong), vocabulary_size_);
  buffers_.refill(inputs.batch, inputs.random);
  replay_();
  return loss_;
}

}  // namespace posweep
