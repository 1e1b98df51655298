#include "encodings/encoding.h"

#include <ATen/ops/arange.h>

namespace posweep {

at::Tensor EncodingContext::positions() const {
  return at::arange(length, at::TensorOptions(device).dtype(at::kDouble));
}

}  // namespace posweep
