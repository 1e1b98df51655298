#pragma once

#include "trainer/kernels/cpu/simd/product.h"

namespace posweep {

/// The product of the matrices rounded to bf16, with float32 sums, on the calling thread. It uses
/// AMX or AVX512-BF16 where the processor has them.
void multiply_in_bf16(const cpu::Product& product);

/// Whether `kernel` gets some awkward products exactly right.
bool is_exact(cpu::PairKernel kernel);

}  // namespace posweep
