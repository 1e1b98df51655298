#include "encodings/frequencies.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/pow.h>

namespace posweep {

at::Tensor geometric_frequencies(std::int64_t width, double base, at::Device device) {
  const at::Tensor even = at::arange(0, width, 2, at::TensorOptions(device).dtype(at::kDouble));
  return at::pow(base, even.div(-static_cast<double>(width)));
}

at::Tensor sines_then_cosines(const at::Tensor& positions, const at::Tensor& frequencies) {
  const at::Tensor angles = positions.unsqueeze(1).mul(frequencies);
  return at::cat({angles.sin(), angles.cos()}, 1);
}

}  // namespace posweep
