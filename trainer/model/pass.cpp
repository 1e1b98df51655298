#include "trainer/model/pass.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace posweep {
namespace {

/// From pinned memory, the copy to a GPU does not make the host wait.
at::Tensor on_device(const std::vector<std::int64_t>& values, at::Device device) {
  const at::Tensor host =
      at::empty({std::ssize(values)}, at::TensorOptions(at::kLong).pinned_memory(!device.is_cpu()));
  std::ranges::copy(values, host.data_ptr<std::int64_t>());
  return host.to(device, /*non_blocking=*/true);
}

}  // namespace

Pass::Pass(const Batch& batch, at::Device device, RandomKey random, bool training)
    : inputs(on_device(batch.inputs, device).view({batch.rows, batch.length})),
      targets(on_device(batch.targets, device).view({batch.rows, batch.length})),
      context{.length = batch.length,
              .training = training,
              .random = random,
              .sample_ids = batch.sample_ids,
              .device = device} {
  if (!batch.positions.empty()) {
    context.position_ids = on_device(batch.positions, device).view({-1, batch.rows, batch.length});
  }
}

Dropout Pass::dropout(double rate, std::string_view place, std::int64_t layer) const {
  return {context.training ? rate : 0, context.random.with("dropout").with(place).with(layer),
          context.sample_ids};
}

}  // namespace posweep
