#pragma once

#include "trainer/kernels/gpu/launcher.h"

namespace posweep {

/// For a card of this compute capability, which must be the same in every call. Null for one
/// without bf16.
const gpu::Launcher* triton_kernels(int capability);

}  // namespace posweep
