#pragma once

#include "trainer/kernels/gpu/kernels.h"

namespace posweep {

/// For compute capability 9.0. Null where the build had no Triton to compile them.
const gpu::Kernels* own_kernels();

}  // namespace posweep
