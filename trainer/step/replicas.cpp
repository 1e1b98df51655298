#include "trainer/step/replicas.h"

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include "support/numbers.h"
#include "trainer/kernels/library/kernels.h"

namespace posweep {
namespace {

std::shared_ptr<Kernels> kernels_for(const TrainOptions& train, at::Device device,
                                     const DeviceKernels& offered) {
  const at::ScalarType type = train.precision == Precision::bf16 ? at::kBFloat16 : at::kFloat;
  if (train.kernels == KernelChoice::library) {
    return std::make_unique<LibraryKernels>(type, offered);
  }
  return train.kernels == KernelChoice::fused ? fused_kernels(device, type, offered)
                                              : std::make_unique<Kernels>(type);
}

std::vector<std::unique_ptr<Transformer>> make_models(const StepSpec& spec,
                                                      std::int64_t vocabulary_size,
                                                      std::int64_t workers,
                                                      const std::shared_ptr<Kernels>& kernels) {
  std::vector<std::unique_ptr<Transformer>> models(workers);
  for (auto& model : models) {
    model = std::make_unique<Transformer>(spec.model_spec(), vocabulary_size, kernels);
  }
  return models;
}

}  // namespace

Replicas::Replicas(const StepSpec& spec, std::int64_t vocabulary_size, WorkPlan plan,
                   at::Device device)
    : spec_(spec),
      plan_(std::move(plan)),
      kernels_(kernels_for(spec.train, device, plan_.kernels)),
      models_(make_models(spec, vocabulary_size, plan_.workers, kernels_)),
      layout_(models_[0]->parameters()),
      values_(at::zeros({layout_.size()}, at::TensorOptions(device).dtype(at::kFloat))) {
  for (const auto& model : models_) {
    layout_.bind(model->parameters(), values_, {});
  }
}

void Replicas::initialise() {
  const c10::NoGradGuard no_graph;
  layout_.initialise(values_, spec_.seed);
  model().encoding().constrain();
}

std::vector<at::Tensor> Replicas::enable_gradients() {
  std::vector<at::Tensor> gradients;
  for (const auto& model : models_) {
    gradients.push_back(values_.new_zeros(values_.sizes()));
    layout_.bind(model->parameters(), values_, gradients.back());
  }
  return gradients;
}

void Replicas::with_fixed_weights(const std::function<void()>& passes) {
  const auto forget = c10::make_scope_exit([&] { kernels_->keep_rounded({}); });
  kernels_->keep_rounded(values_);
  passes();
}

std::vector<IndexRange> Replicas::micro_batches(IndexRange rows, std::int64_t length,
                                                std::int64_t worker) const {
  const std::int64_t most = std::max<std::int64_t>(1, plan_.micro_batch * spec_.seq_len / length);
  const IndexRange own = rows.part(worker, plan_.workers);
  std::vector<IndexRange> parts(divide_up(own.count, most));
  for (std::int64_t index = 0; index < std::ssize(parts); ++index) {
    parts[index] = own.part(index, std::ssize(parts));
  }
  return parts;
}

void Replicas::for_micro_batches(IndexRange rows, std::int64_t length,
                                 const std::function<void(std::int64_t, IndexRange)>& task) const {
  in_parallel(plan_.workers, [&](std::int64_t worker) {
    for (const IndexRange micro : micro_batches(rows, length, worker)) {
      task(worker, micro);
    }
  });
}

}  // namespace posweep
