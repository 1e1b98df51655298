#include "encodings/convolution.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>

namespace posweep {

at::Tensor causal_convolution(const at::Tensor& x, const at::Tensor& taps,
                              const at::Tensor& token_positions) {
  at::Tensor y = x * taps[0];
  for (std::int64_t m = 1; m < taps.size(0); ++m) {
    const at::Tensor earlier = at::constant_pad_nd(x, {0, 0, m, 0}).narrow(1, 0, x.size(1));
    y = y.addcmul(earlier, taps[m] * token_positions.ge(m).unsqueeze(2));
  }
  return y;
}

}  // namespace posweep
