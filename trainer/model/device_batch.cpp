#include "trainer/model/device_batch.h"

#include <ATen/ops/tensor.h>

namespace posweep {

DeviceBatch::DeviceBatch(const Batch& batch, at::Device device, RandomKey random, bool training)
    : inputs(upload(at::tensor(batch.inputs, at::kLong), device).view({batch.rows, batch.length})),
      targets(at::tensor(batch.targets, at::kLong).view({batch.rows, batch.length})),
      context{.length = batch.length,
              .training = training,
              .random = random,
              .sample_ids = batch.sample_ids,
              .device = device} {
  if (!batch.positions.empty()) {
    context.position_ids =
        upload(at::tensor(batch.positions, at::kLong), device).view({-1, batch.rows, batch.length});
  }
}

Dropout DeviceBatch::dropout(double rate, std::string_view place, std::int64_t layer) const {
  return {context.training ? rate : 0, context.random.with("dropout").with(place).with(layer),
          context.sample_ids};
}

}  // namespace posweep
