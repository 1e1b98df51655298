#pragma once

#include "trainer/kernels/attention.h"

namespace posweep {

/// The kernel of simd/row_blocks.h has each term at most once, and in an order of its own.
bool row_blocks_can_take(const std::vector<ScoreTerm>& terms);

/// [B, T, H x D], of which features beyond the values' width hold anything.
at::Tensor attend_by_row_blocks(const AttentionProblem& problem);

}  // namespace posweep
