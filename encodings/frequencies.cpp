#include "encodings/frequencies.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

namespace posweep {

at::Tensor geometric_frequencies(std::int64_t width, double base, at::Device device) {
  const at::Tensor even = at::arange(0, width, 2, at::TensorOptions(device).dtype(at::kDouble));
  return at::pow(base, even.div(-static_cast<double>(width)));
}

}  // namespace posweep
