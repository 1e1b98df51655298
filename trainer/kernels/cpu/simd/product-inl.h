// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_PRODUCT_INL_H
#undef POSWEEP_PRODUCT_INL_H
#else
#define POSWEEP_PRODUCT_INL_H
#endif

#include "trainer/kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

/// c [rows, columns] = a [rows, depth] x b [depth, columns], for tiles that are too small for the
/// BLAS to repay its packing. `a` may have any steps, so transposing it is free. `columns` is a
/// multiple of the vector length.
struct TileProduct {
  const float* a;
  Index a_row_step;
  Index a_depth_step;
  const float* b;
  Index b_stride;
  float* c;
  Index c_stride;
  Index rows;
  Index columns;
  Index depth;
};

/// SIMD vectors per row of accumulators. Six such rows fill the registers.
constexpr Index kMaxVectors = HWY_REGISTERS >= 32 ? 4 : 2;

template <Index kRows, Index kVectors, bool kAdd>
HWY_INLINE void multiply_in_registers(const TileProduct& p, Index row, Index column) {
  const float* a = p.a + (row * p.a_row_step);
  const float* b = p.b + column;
  float* c = p.c + (row * p.c_stride) + column;
  Floats sums[kRows][kVectors];
  HWY_UNROLL(24)
  for (Index i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = splat(0);
  }
  HWY_UNROLL(2)
  for (Index k = 0; k < p.depth; ++k, a += p.a_depth_step, b += p.b_stride) {
    HWY_UNROLL(24)
    for (Index i = 0; i < kRows * kVectors; ++i) {
      Floats& sum = sums[i / kVectors][i % kVectors];
      sum =
          hn::MulAdd(splat(a[i / kVectors * p.a_row_step]), load(b + (i % kVectors * kLanes)), sum);
    }
  }
  const Index c_stride = p.c_stride;
  HWY_UNROLL(24)
  for (Index i = 0; i < kRows * kVectors; ++i) {
    float* to = c + (i / kVectors * c_stride) + (i % kVectors * kLanes);
    const Floats sum = sums[i / kVectors][i % kVectors];
    store(kAdd ? sum + load(to) : sum, to);
  }
}

template <Index kRows, bool kAdd>
HWY_INLINE void multiply_rows(const TileProduct& p, Index row) {
  Index column = 0;
  for (; column + (kMaxVectors * kLanes) <= p.columns; column += kMaxVectors * kLanes) {
    multiply_in_registers<kRows, kMaxVectors, kAdd>(p, row, column);
  }
  if (kMaxVectors > 2 && column + (2 * kLanes) <= p.columns) {
    multiply_in_registers<kRows, 2, kAdd>(p, row, column);
    column += 2 * kLanes;
  }
  if (column < p.columns) {
    multiply_in_registers<kRows, 1, kAdd>(p, row, column);
  }
}

/// With kAdd the product is added to c. A remainder of eight rows is split 4 + 4, not 6 + 2, since
/// two rows cannot hide the latency of a multiply-add.
template <bool kAdd>
HWY_NOINLINE void multiply(const TileProduct p) {
  Index row = 0;
  for (; p.rows - row >= 6 && p.rows - row != 8; row += 6) {
    multiply_rows<6, kAdd>(p, row);
  }
  for (; p.rows - row >= 4; row += 4) {
    multiply_rows<4, kAdd>(p, row);
  }
  for (; row < p.rows; ++row) {
    multiply_rows<1, kAdd>(p, row);
  }
}

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
