#include "trainer/model/device_batch.h"

#include <ATen/ops/tensor.h>

#include "datasets/documents.h"
#include "trainer/kernels/tensors.h"

namespace posweep {

DeviceBatch::DeviceBatch(const Batch& batch, at::Device device, RandomKey random, bool training)
    : inputs(upload(at::tensor(batch.inputs, at::kLong), device).view({batch.rows, batch.length})),
      targets(at::tensor(batch.targets, at::kLong).view({batch.rows, batch.length})),
      context{.length = batch.length,
              .training = training,
              .random = random,
              .sample_ids = batch.sample_ids,
              .device = device},
      made_(std::make_shared<OnDemand>(&batch)) {
  if (!batch.positions.empty()) {
    context.position_ids =
        upload(at::tensor(batch.positions, at::kLong), device).view({-1, batch.rows, batch.length});
  }
}

void DeviceBatch::refill(const Batch& batch, RandomKey random) {
  const auto fill = [](const at::Tensor& buffer, const at::Tensor& host) {
    buffer.copy_(pinned(host).view(buffer.sizes()), /*non_blocking=*/true);
  };
  context.random = random;
  context.sample_ids = batch.sample_ids;
  fill(inputs, at::tensor(batch.inputs, at::kLong));
  fill(targets, at::tensor(batch.targets, at::kLong));
  if (context.position_ids.defined()) {
    fill(context.position_ids, at::tensor(batch.positions, at::kLong));
  }
  for (const auto& [site, keys] : made_->keys) {
    fill(keys, draw_keys(site));
  }
  made_->batch = &batch;
  if (made_->documents.defined()) {
    fill(made_->documents, at::tensor(document_bounds(batch), at::kLong));
  }
}

at::Tensor DeviceBatch::documents() const {
  if (!made_->documents.defined()) {
    made_->documents = upload(at::tensor(document_bounds(*made_->batch), at::kLong), context.device)
                           .view({2, inputs.size(0), -1});
  }
  return made_->documents;
}

Dropout DeviceBatch::dropout(double rate, std::string_view site_name, std::int64_t layer,
                             std::int64_t heads) const {
  if (!context.training || rate == 0) {
    return {};
  }
  const Site site(site_name, layer, heads);
  at::Tensor& keys = made_->keys[site];
  if (!keys.defined()) {
    keys = upload(draw_keys(site), context.device);
  }
  return {rate, keys};
}

at::Tensor DeviceBatch::draw_keys(const Site& site) const {
  const auto& [site_name, layer, heads] = site;
  return dropout_keys(context.random.with("dropout").with(site_name).with(layer),
                      context.sample_ids, heads);
}

}  // namespace posweep
