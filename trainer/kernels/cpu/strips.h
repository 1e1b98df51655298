#pragma once

#include "trainer/kernels/attention.h"

namespace posweep {

/// The kernel of simd/strips.h has each term at most once, and in an order of its own.
bool strips_can_take(const std::vector<ScoreTerm>& terms);

/// [B, T, H x D], of which features beyond the values' width hold anything.
at::Tensor attend_by_strips(const AttentionProblem& problem);

}  // namespace posweep
