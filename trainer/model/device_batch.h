#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

#include "datasets/dataset.h"
#include "encodings/encoding.h"
#include "trainer/kernels/dropout.h"

namespace posweep {

/// An input that stands for a hidden token, in a model that is not causal.
inline constexpr std::int64_t kMaskedInput = -1;

/// A batch on its device, with what the layers need to know of this pass through the model.
/// It refers to the batch, which must outlive the backward pass.
struct DeviceBatch {
  DeviceBatch(const Batch& batch, at::Device device, RandomKey random, bool training);

  Dropout dropout(double rate, std::string_view place, std::int64_t layer = 0) const;

  at::Tensor inputs;   // int64 [B, T]
  at::Tensor targets;  // int64 [B, T], on the host, which picks the rows that count
  EncodingContext context;
};

}  // namespace posweep
