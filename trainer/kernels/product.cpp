#include "trainer/kernels/product.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/from_blob.h>

#include "trainer/kernels/cpu/bf16.h"
#include "trainer/kernels/tensors.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

bool is_dense_one_way(const at::Tensor& x) { return x.stride(0) == 1 || x.stride(1) == 1; }

void multiply_by_blas(const cpu::Product& p) {
  const auto view = [](cpu::Matrix matrix, std::int64_t rows, std::int64_t columns) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): from_blob has no form for reading.
    return at::from_blob(const_cast<float*>(matrix.values), {rows, columns},
                         {matrix.row_step, matrix.column_step});
  };
  const at::AutoDispatchBelowADInplaceOrView untracked;
  view({p.c, p.c_stride, 1}, p.rows, p.columns)
      .addmm_(view(p.a, p.rows, p.depth), view(p.b, p.depth, p.columns), /*beta=*/p.add ? 1 : 0);
}

}  // namespace

void multiply_on_threads(const cpu::Product& p) {
  if (p.depth == 0 ||
      !(p.bf16 || cpu::own_product_is_faster(p.a.column_step == 1, p.depth * p.columns))) {
    multiply_by_blas(p);
    return;
  }
  const bool by_rows = p.rows >= p.columns;
  for_row_ranges(by_rows ? p.rows : p.columns, [&](std::int64_t /*part*/, IndexRange range) {
    cpu::Product part = p;
    (by_rows ? part.rows : part.columns) = range.count;
    (by_rows ? part.a : part.b).values += range.first * (by_rows ? p.a.row_step : p.b.column_step);
    part.c += range.first * (by_rows ? p.c_stride : 1);
    p.bf16 ? multiply_in_bf16(part) : cpu::multiply_matrices(part);
  });
}

void multiply_into(const at::Tensor& c, const at::Tensor& a, const at::Tensor& b, bool add,
                   at::ScalarType factors) {
  const at::AutoDispatchBelowADInplaceOrView untracked;
  if (c.dim() == 3) {
    if (!c.is_cpu()) {
      c.baddbmm_(a, b, /*beta=*/add ? 1 : 0);
    }
    for (std::int64_t index = 0; c.is_cpu() && index < c.size(0); ++index) {
      multiply_into(c[index], a[index], b[index], add, factors);
    }
    return;
  }
  if (a.element_size() == 2 && c.scalar_type() == at::kFloat) {
    if (c.is_cpu()) {
      multiply_into(c, a.to(at::kFloat), b.to(at::kFloat), add);
    } else {
      at::Tensor out = c;
      at::addmm_out(out, c, a, b, at::kFloat, /*beta=*/add ? 1 : 0);
    }
    return;
  }
  if (!c.is_cpu() || c.scalar_type() != at::kFloat || !is_dense_one_way(a) ||
      !is_dense_one_way(b) || c.stride(1) != 1) {
    TORCH_CHECK(factors == at::kFloat, "only a CPU's dense matrices can be rounded on the way");
    c.addmm_(a, b, /*beta=*/add ? 1 : 0);
    return;
  }
  TORCH_CHECK(a.size(0) == c.size(0) && a.size(1) == b.size(0) && b.size(1) == c.size(1),
              "cannot multiply ", a.sizes(), " by ", b.sizes(), " into ", c.sizes());
  multiply_on_threads({.a = {floats(a), a.stride(0), a.stride(1)},
                       .b = {floats(b), b.stride(0), b.stride(1)},
                       .c = floats(c),
                       .c_stride = c.stride(0),
                       .rows = c.size(0),
                       .columns = c.size(1),
                       .depth = a.size(1),
                       .add = add,
                       .bf16 = factors == at::kBFloat16});
}

}  // namespace posweep
