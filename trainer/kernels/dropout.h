#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "support/random.h"
#include "trainer/kernels/cpu/simd/dropout_mask.h"

namespace posweep {

/// Dropout with a keyed mask for each matrix [rows, columns] of its input.
struct Dropout {
  double rate = 0;
  /// int64 [matrices, 2], on the input's device: the low and the high half of each key. Only the
  /// lowest 32 bits of each count. Undefined where the rate is 0.
  at::Tensor keys;

  std::uint32_t threshold() const { return static_cast<std::uint32_t>(rate * 0x1p32); }
  float gain() const { return static_cast<float>(1 / (1 - rate)); }
  /// The mask of one matrix. `keys` must be on the host.
  cpu::DropoutMask mask(std::int64_t matrix) const;
  /// The dropout for a slice of each matrix that starts at row `first`.
  Dropout from_row(std::int64_t first) const;
};

/// Dropout::keys on the host, for `heads` matrices per sample. They depend on the sample's id, and
/// so not on how samples are dealt to ranks, threads and micro-batches.
at::Tensor dropout_keys(RandomKey key, std::span<const std::int64_t> sample_ids,
                        std::int64_t heads = 1);

}  // namespace posweep
