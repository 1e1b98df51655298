#include "trainer/kernels/dropout.h"

#include <ATen/ops/tensor.h>

#include <vector>

namespace posweep {

cpu::DropoutMask Dropout::mask(std::int64_t matrix) const {
  if (rate == 0) {
    return {};
  }
  TORCH_CHECK(matrix < keys.size(0), "dropout has too few keys");
  const auto* halves = keys.const_data_ptr<std::int64_t>() + (2 * matrix);
  return {(static_cast<std::uint64_t>(halves[1]) << 32U) | static_cast<std::uint32_t>(halves[0]),
          threshold(), gain()};
}

Dropout Dropout::from_row(std::int64_t first) const {
  if (rate == 0 || first == 0) {
    return *this;
  }
  // The hash takes the index plus the key's low half, so moving the key moves the rows.
  const at::Tensor moved = keys.clone();
  moved.select(1, 0).add_(first * cpu::DropoutMask::kRowStep);
  return {rate, moved};
}

at::Tensor dropout_keys(RandomKey key, std::span<const std::int64_t> sample_ids,
                        std::int64_t heads) {
  std::vector<std::int64_t> halves;
  for (const std::int64_t sample : sample_ids) {
    for (std::int64_t head = 0; head < heads; ++head) {
      const std::uint64_t bits = key.with(sample).bits(head);
      halves.push_back(static_cast<std::uint32_t>(bits));
      halves.push_back(static_cast<std::uint32_t>(bits >> 32U));
    }
  }
  return at::tensor(halves, at::kLong).view({-1, 2});
}

}  // namespace posweep
