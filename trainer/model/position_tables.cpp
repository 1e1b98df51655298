#include "trainer/model/position_tables.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>

namespace posweep {
namespace {

PositionTables::Tables ask(const Encoding& encoding, const EncodingContext& context) {
  const at::Tensor distances = at::arange(context.causal ? 0 : 1 - context.length, context.length,
                                          at::TensorOptions(context.device).dtype(at::kLong));
  return {context.length, encoding.rotation(context), encoding.distance_bias(distances, context)};
}

void map_tables(std::optional<Rotation>& rotation, const auto& map) {
  if (rotation) {
    for (at::Tensor* table :
         {&rotation->query_cos, &rotation->query_sin, &rotation->key_cos, &rotation->key_sin}) {
      *table = map(*table);
    }
  }
}

}  // namespace

PositionTables::Tables PositionTables::of(const Encoding& encoding,
                                          const EncodingContext& context) {
  if (encoding.traits().varies_with != VariesWith::length) {
    return ask(encoding, context);
  }
  EncodingContext unpacked = context;
  unpacked.documents.reset();
  Tables tables = context.training ? kept(encoding, unpacked) : ask(encoding, unpacked);
  if (context.documents.defined()) {
    // Restart the rotation at each document. q . k depends only on relative positions, but a score
    // term that reads the rotated queries sees absolute ones.
    map_tables(tables.rotation,
               [token_positions = context.document_positions()](const at::Tensor& table) {
                 return at::embedding(table[0], token_positions);
               });
  }
  return tables;
}

const PositionTables::Tables& PositionTables::kept(const Encoding& encoding,
                                                   const EncodingContext& context) {
  Tables& kept = kept_[&encoding];
  if (kept.length != context.length) {
    kept = ask(encoding, context);
    TORCH_CHECK(!kept.bias.defined() || !kept.bias.requires_grad(),
                "a learned bias varies with tensors, not with the length alone");
    map_tables(kept.rotation, [](const at::Tensor& table) {
      return table.to(at::kFloat).contiguous();  // as every kernel reads them
    });
  }
  return kept;
}

}  // namespace posweep
