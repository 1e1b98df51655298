#pragma once

#include <string_view>
#include <vector>

#include "encodings/encoding.h"
#include "trainer/model/device_batch.h"
#include "trainer/model/parts.h"
#include "trainer/model/position_tables.h"

namespace posweep {

/// Attention and a feed-forward layer, each around a residual sum.
class Block {
 public:
  Block(const ParameterScope& scope, const ModelOptions& model, std::int64_t layer,
        const Encoding& encoding);

  Residual forward(const Kernels& kernels, Residual x, const DeviceBatch& batch) const;

  /// The one that attention took in the latest training pass; empty before that.
  std::string_view attention_kernel() const { return attention_kernel_; }

 private:
  at::Tensor attend(const Kernels& kernels, const at::Tensor& x, const DeviceBatch& batch) const;

  ModelOptions model_;
  std::int64_t layer_;
  std::vector<const Encoding*> encodings_;
  mutable PositionTables tables_;
  Norm attention_norm_;
  Linear qkv_;
  Linear attention_out_;
  Norm attention_post_norm_;
  Norm ffn_norm_;
  Linear ffn_up_;
  Linear ffn_down_;
  Norm ffn_post_norm_;
  mutable std::string_view attention_kernel_;
};

}  // namespace posweep
