#pragma once

#include "trainer/kernels/attention.h"

namespace posweep {

/// True if simd/row_blocks.h supports `terms`. It applies each kind at most once, in a fixed order.
bool row_blocks_can_take(const std::vector<ScoreTerm>& terms);

/// Returns [B, T, H x D]. Each head's features beyond the values' width are uninitialised.
at::Tensor attend_by_row_blocks(const AttentionProblem& problem);

}  // namespace posweep
