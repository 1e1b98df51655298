#pragma once

#include <ATen/core/Tensor.h>

#include "trainer/kernels/cpu/simd/product.h"

namespace posweep {

/// c = a x b, or with `add` c += a x b, with the fastest available kernel and outside autograd. `a`
/// and `b` may be transposed views, but `c` may not. A float32 `c` gets the product of bf16
/// matrices unrounded. Batched (3-D) operands must all have one type. On a CPU, float32 matrices
/// are rounded to `factors` on the way.
void multiply_into(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b, bool add = false,
                   at::ScalarType factors = at::kFloat);

/// The same for a CPU's raw memory, which spares small products the cost of making views.
void multiply_on_threads(const cpu::Product& p);

}  // namespace posweep
