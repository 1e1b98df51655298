#include "trainer/model/position_tables.h"

#include <ATen/ops/arange.h>

namespace posweep {
namespace {

PositionTables::Tables ask(const Encoding& encoding, const EncodingContext& context) {
  const at::Tensor distances = at::arange(context.causal ? 0 : 1 - context.length, context.length,
                                          at::TensorOptions(context.device).dtype(at::kLong));
  return {context.length, encoding.rotation(context), encoding.distance_bias(distances, context)};
}

}  // namespace

PositionTables::Tables PositionTables::of(const Encoding& encoding,
                                          const EncodingContext& context) {
  if (!context.training || encoding.varies_with() != VariesWith::length) {
    return ask(encoding, context);
  }
  Tables& kept = kept_[&encoding];
  if (kept.length != context.length) {
    kept = ask(encoding, context);
    TORCH_CHECK(!kept.bias.defined() || !kept.bias.requires_grad(),
                "a learned bias varies with tensors, not with the length alone");
    if (auto& turn = kept.rotation) {  // to the type in which every kernel reads them
      for (at::Tensor* table :
           {&turn->query_cos, &turn->query_sin, &turn->key_cos, &turn->key_sin}) {
        *table = table->to(at::kFloat).contiguous();
      }
    }
  }
  return kept;
}

}  // namespace posweep
