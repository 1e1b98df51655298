#pragma once

#include <cstdint>
#include <string>

#include "trainer/kernels/kernels.h"

namespace posweep {

/// Long enough for many rounds of every loop over tiles, and no multiple of a tile.
inline constexpr std::int64_t kTrialLength = 1100;

struct TrialResult {
  std::string fault;      // empty if it passed
  double error = 0;       // the largest, as a share of the exact result's norm
  std::string attention;  // the kernel that it took, if any
};

/// Compares an operation and its gradients with the reference in float64, on enough work to fill
/// the card. Our own GPU kernels must also give the same bits twice.
///
///   attention      width, length; bias, gates, window, documents, sinks, dropout, both ways
///   rotation       width, pairs, heads; neighbours
///   norm           width
///   activation     width, kind; gated
///   dropout
///   cross-entropy  vocabulary
///
/// The operation's name may follow that of a kernel, as in "own attention". The trait float32
/// takes that precision instead of bf16.
TrialResult try_case(const KernelCase& tried, at::Device device, const DeviceKernels& offered);

}  // namespace posweep
