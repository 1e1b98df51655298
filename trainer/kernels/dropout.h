#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "support/random.h"
#include "trainer/kernels/compute.h"
#include "trainer/kernels/cpu/dropout_mask.h"

namespace posweep {

using DropoutMasks = std::vector<cpu::DropoutMask>;  // one for each matrix [rows, columns]

/// int64 [masks, 2]: the low and the high half of each key.
at::Tensor key_halves(const DropoutMasks& masks, at::Device device);

/// Dropout whose mask depends on the key, the sample's id and the place within the sample, and so
/// not on how samples are dealt to ranks, threads and micro-batches.
struct Dropout {
  double rate = 0;
  RandomKey key = RandomKey();
  std::span<const std::int64_t> sample_ids;

  cpu::DropoutMask mask(std::int64_t sample, std::int64_t head = 0) const;
  DropoutMasks masks(std::int64_t samples, std::int64_t heads, std::int64_t first_row = 0) const;

  /// For x [B, rows, columns] or [B, H, rows, columns], whose rows count from `first_row`.
  at::Tensor apply(Compute compute, const at::Tensor& x, std::int64_t first_row = 0) const;
  /// residual + apply(x), for [B, rows, columns].
  at::Tensor add(Compute compute, const at::Tensor& residual, const at::Tensor& x) const;
};

}  // namespace posweep
