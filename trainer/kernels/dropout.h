#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "support/random.h"
#include "trainer/kernels/compute.h"
#include "trainer/kernels/cpu/dropout_mask.h"

namespace posweep {

/// Dropout whose mask depends on the key, the sample's id and the place within the sample, and so
/// not on how samples are dealt to ranks, threads and micro-batches.
struct Dropout {
  double rate = 0;
  RandomKey key = RandomKey();
  std::span<const std::int64_t> sample_ids;

  cpu::DropoutMask mask(std::int64_t sample, std::int64_t head = 0) const;

  /// For x [B, rows, columns] or [B, H, rows, columns], whose rows count from `first_row`.
  at::Tensor apply(Compute compute, const at::Tensor& x, std::int64_t first_row = 0) const;
};

}  // namespace posweep
