#pragma once

#include <ATen/core/Tensor.h>

namespace posweep {

/// c = a x b, or with `add` c += a x b, with the fastest available kernel and outside autograd. `a`
/// and `b` may be transposed views, but `c` may not. A float32 `c` gets the product of bf16
/// matrices unrounded. Batched (3-D) operands must all have one type.
void multiply_into(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b, bool add = false);

}  // namespace posweep
