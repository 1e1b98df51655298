#include "trainer/kernels/dropout.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/rows.h"
#include "trainer/kernels/gpu/operations.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

at::Tensor drop_with_kernel(const DropoutMasks& masks, const at::Tensor& x) {
  const cpu::Rows rows{x.size(-2), x.size(-1)};
  at::Tensor y = x.new_empty(x.sizes());
  in_parallel(std::ssize(masks), [&](std::int64_t matrix) {
    const std::int64_t at = matrix * rows.count * rows.width;
    cpu::row_kernels().drop(rows, masks[matrix], floats(x, at), floats(y, at));
  });
  return y;
}

/// DropoutMask's hash in int64, where a 32-bit value times a 31-bit factor cannot overflow.
at::Tensor drop_plainly(const DropoutMasks& masks, const at::Tensor& x) {
  using Mask = cpu::DropoutMask;
  constexpr std::int64_t kLowBits = 0xFFFFFFFF;
  const at::Tensor keys = key_halves(masks, x.device()).view({-1, 2, 1, 1});
  const at::Tensor rows = at::arange(x.size(-2), keys.options());
  const at::Tensor places =
      rows.unsqueeze(1) * std::int64_t{Mask::kRowStep} + at::arange(x.size(-1), keys.options());
  const at::Tensor hash = (places + keys.select(1, 0)).bitwise_and_(kLowBits);
  hash.bitwise_xor_(hash.bitwise_right_shift(16)).mul_(std::int64_t{Mask::kFirstFactor});
  hash.bitwise_and_(kLowBits).bitwise_xor_(keys.select(1, 1));
  hash.bitwise_xor_(hash.bitwise_right_shift(15)).mul_(std::int64_t{Mask::kSecondFactor});
  const at::Tensor kept = hash.bitwise_and_(kLowBits).ge(std::int64_t{masks[0].threshold});
  return x * kept.view(x.sizes()) * masks[0].gain;
}

}  // namespace

at::Tensor key_halves(const DropoutMasks& masks, at::Device device) {
  std::vector<std::int64_t> halves;
  for (const cpu::DropoutMask& mask : masks) {
    halves.push_back(static_cast<std::uint32_t>(mask.key));
    halves.push_back(static_cast<std::uint32_t>(mask.key >> 32U));
  }
  return upload(at::tensor(halves, at::kLong), device).view({-1, 2});
}

cpu::DropoutMask Dropout::mask(std::int64_t sample, std::int64_t head) const {
  if (rate == 0) {
    return {};
  }
  return {key.with(sample_ids[sample]).bits(head), static_cast<std::uint32_t>(rate * 0x1p32),
          static_cast<float>(1 / (1 - rate))};
}

DropoutMasks Dropout::masks(std::int64_t samples, std::int64_t heads,
                            std::int64_t first_row) const {
  DropoutMasks all;
  for (std::int64_t matrix = 0; matrix < samples * heads; ++matrix) {
    // The hash takes the place plus the key's low half, so moving the key moves the rows.
    cpu::DropoutMask& moved = all.emplace_back(mask(matrix / heads, matrix % heads));
    const std::uint32_t low = static_cast<std::uint32_t>(moved.key) +
                              (static_cast<std::uint32_t>(first_row) * cpu::DropoutMask::kRowStep);
    moved.key = (moved.key >> 32U << 32U) | low;
  }
  return all;
}

at::Tensor Dropout::apply(Compute compute, const at::Tensor& x, std::int64_t first_row) const {
  if (rate == 0) {
    return x;
  }
  const DropoutMasks all = masks(x.size(0), x.dim() == 4 ? x.size(1) : 1, first_row);
  if (const gpu::Kernels* own = compute.own_kernels(); own != nullptr && gpu::can_drop(x)) {
    return gpu::drop(*own, all, x);
  }
  if (!compute.uses_cpu_kernels(x)) {
    return drop_plainly(all, x);
  }
  return with_gradient(drop_with_kernel(all, x.contiguous()), {x},
                       [all](const at::Tensor& dy) { return Tensors{drop_with_kernel(all, dy)}; });
}

at::Tensor Dropout::add(Compute compute, const at::Tensor& residual, const at::Tensor& x) const {
  if (const gpu::Kernels* own = compute.own_kernels(); own != nullptr && gpu::can_drop(x) &&
                                                       x.scalar_type() == at::kBFloat16 &&
                                                       residual.scalar_type() == at::kFloat) {
    return gpu::drop(*own, masks(x.size(0), 1), x, residual);
  }
  return residual + apply(compute, x);
}

}  // namespace posweep
