#pragma once

#include "trainer/kernels/gpu/launcher.h"

namespace posweep {

/// For a card of this compute capability, which must be the same in every call. Null for one that
/// they are not compiled for, and where the build had no Triton.
const gpu::Launcher* own_kernels(int capability);

}  // namespace posweep
