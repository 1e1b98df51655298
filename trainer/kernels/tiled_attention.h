#pragma once

#include "trainer/kernels/attention.h"

namespace posweep {

/// attention() on the CPU kernel, for float32 and no hooks.
at::Tensor tiled_attention(const at::Tensor& qkv, const AttentionOptions& options);

}  // namespace posweep
