#pragma once

#include <ATen/core/Tensor.h>

namespace posweep {

/// c = a x b, or with `add` c += a x b, by the fastest means here and outside autograd.
/// The matrices may be transposed views, but for c. A float32 c takes the products of
/// bf16 matrices unrounded. Stacks of matrices must all have one type.
void multiply_into(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b, bool add = false);

}  // namespace posweep
