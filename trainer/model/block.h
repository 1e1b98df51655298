#pragma once

#include <string_view>

#include "trainer/model/self_attention.h"

namespace posweep {

/// Attention and a feed-forward layer, each around a residual sum.
class Block {
 public:
  Block(const ParameterScope& scope, const ModelOptions& model, std::int64_t layer,
        const Encoding& encoding);

  Residual forward(const Kernels& kernels, Residual x, const DeviceBatch& batch) const;

  /// The attention kernel used in the latest training pass; empty before the first.
  std::string_view attention_kernel() const { return attention_.kernel(); }

 private:
  ModelOptions model_;
  std::int64_t layer_;
  Norm attention_norm_;
  Canon attention_canon_;
  SelfAttention attention_;
  Linear attention_out_;
  Norm attention_post_norm_;
  Norm ffn_norm_;
  Canon ffn_canon_;
  Linear ffn_up_;
  Canon wide_canon_;
  Linear ffn_down_;
  Norm ffn_post_norm_;
};

}  // namespace posweep
