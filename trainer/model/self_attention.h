#pragma once

#include <string_view>
#include <vector>

#include "encodings/encoding.h"
#include "trainer/model/device_batch.h"
#include "trainer/model/parts.h"
#include "trainer/model/position_tables.h"

namespace posweep {

/// A layer's attention, up to its last linear map. It turns the model's options and the answers of
/// the layer's encodings into one AttentionProblem.
class SelfAttention {
 public:
  SelfAttention(const ParameterScope& scope, const ModelOptions& model, std::int64_t layer,
                const Encoding& encoding);

  /// [B, T, W] to the heads' outputs, side by side.
  at::Tensor forward(const Kernels& kernels, const at::Tensor& x, const DeviceBatch& batch) const;

  /// Whether an encoding may read x, which must then not be rounded.
  bool reads_input() const;
  /// The kernel of the latest training pass; empty before that.
  std::string_view kernel() const { return kernel_; }

 private:
  /// Projects x [B, T, W] to queries, keys and values, packed as [B, T, 3, H, D].
  at::Tensor project(const Kernels& kernels, const at::Tensor& x,
                     const EncodingContext& context) const;

  ModelOptions model_;
  std::int64_t layer_;
  std::int64_t head_width_;
  std::int64_t window_;
  std::vector<const Encoding*> encodings_;
  mutable PositionTables tables_;
  Linear qkv_;
  Canon canon_;
  Parameter query_gain_;
  Parameter key_gain_;
  Parameter sinks_;
  mutable std::string_view kernel_;
};

}  // namespace posweep
