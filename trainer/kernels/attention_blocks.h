#pragma once

#include "trainer/kernels/attention.h"

namespace posweep {

/// attention() through PyTorch's operations, on rotated queries and keys and values [B, H, T, D].
/// Where it needs a bias or scores in full, it forms them a block of queries at a time.
at::Tensor attend_by_blocks(Compute compute, AttentionKernel kernel, const QueriesAndKeys& both,
                            const at::Tensor& values, const AttentionOptions& options);

}  // namespace posweep
