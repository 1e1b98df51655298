#include "trainer/kernels/product.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/addmm.h>

#include "trainer/kernels/cpu/simd/product.h"
#include "trainer/kernels/tensors.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

bool is_dense_one_way(const at::Tensor& x) { return x.stride(0) == 1 || x.stride(1) == 1; }

}  // namespace

void multiply_into(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b, bool add) {
  if (c.dim() == 3) {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    if (!c.is_cpu()) {
      c.baddbmm_(a, b, /*beta=*/add ? 1 : 0);
    }
    for (std::int64_t index = 0; c.is_cpu() && index < c.size(0); ++index) {
      multiply_into(c[index], a[index], b[index], add);
    }
    return;
  }
  if (a.element_size() == 2 && c.scalar_type() == at::kFloat) {
    if (c.is_cpu()) {
      multiply_into(c, a.to(at::kFloat), b.to(at::kFloat), add);
    } else {
      const at::AutoDispatchBelowADInplaceOrView untracked;
      at::Tensor out = c;
      at::addmm_out(out, c, a, b, at::kFloat, /*beta=*/add ? 1 : 0);
    }
    return;
  }
  if (!c.is_cpu() || c.scalar_type() != at::kFloat || a.size(1) == 0 || !is_dense_one_way(a) ||
      !is_dense_one_way(b) || c.stride(1) != 1 ||
      !cpu::own_product_is_faster(a.stride(1) == 1, b.numel())) {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    c.addmm_(a, b, /*beta=*/add ? 1 : 0);
    return;
  }
  TORCH_CHECK(a.size(0) == c.size(0) && a.size(1) == b.size(0) && b.size(1) == c.size(1),
              "cannot multiply ", a.sizes(), " by ", b.sizes(), " into ", c.sizes());
  const bool by_rows = c.size(0) >= c.size(1);
  for_row_ranges(c.size(by_rows ? 0 : 1), [&](std::int64_t /*part*/, IndexRange range) {
    const IndexRange rows = by_rows ? range : IndexRange{0, c.size(0)};
    const IndexRange columns = by_rows ? IndexRange{0, c.size(1)} : range;
    cpu::multiply_matrices({.a = {floats(a, rows.first * a.stride(0)), a.stride(0), a.stride(1)},
                            .b = {floats(b, columns.first * b.stride(1)), b.stride(0), b.stride(1)},
                            .c = floats(c, (rows.first * c.stride(0)) + columns.first),
                            .c_stride = c.stride(0),
                            .rows = rows.count,
                            .columns = columns.count,
                            .depth = a.size(1),
                            .add = add});
  });
}

}  // namespace posweep
