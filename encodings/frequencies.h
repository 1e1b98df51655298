#pragma once

#include <ATen/core/Tensor.h>

namespace posweep {

/// base^(-2k / width) for k = 0, 1, ... while 2k < width, in float64.
at::Tensor geometric_frequencies(std::int64_t width, double base, at::Device device);

/// [N, 2F]: the sines of `positions` [N] times `frequencies` [F], then their cosines.
at::Tensor sines_then_cosines(const at::Tensor& positions, const at::Tensor& frequencies);

}  // namespace posweep
