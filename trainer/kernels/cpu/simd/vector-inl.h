// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_VECTOR_INL_H
#undef POSWEEP_VECTOR_INL_H
#else
#define POSWEEP_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "trainer/kernels/cpu/simd/dropout_mask.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Index = std::int64_t;
using FloatTag = hn::ScalableTag<float>;
using BitsTag = hn::RebindToUnsigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Bits = hn::Vec<BitsTag>;

constexpr Index kLanes = hn::MaxLanes(FloatTag());

HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Bits splat_bits(std::uint32_t value) { return hn::Set(BitsTag(), value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, FloatTag(), to); }
HWY_INLINE void add_to(Floats values, float* to) { store(load(to) + values, to); }
HWY_INLINE float total(Floats values) { return hn::ReduceSum(FloatTag(), values); }

/// A full vector's worth of a row.
struct WholeVector {
  Index at;

  HWY_INLINE Floats read(const float* row, float /*beyond*/ = 0) const { return load(row + at); }
  HWY_INLINE void write(Floats values, float* row) const { store(values, row + at); }
};

/// The end of a row. Lanes past it read as `beyond` and are not written.
struct PartVector {
  Index at;
  std::size_t count;

  HWY_INLINE Floats read(const float* row, float beyond = 0) const {
    return hn::LoadNOr(splat(beyond), FloatTag(), row + at, count);
  }
  HWY_INLINE void write(Floats values, float* row) const {
    hn::StoreN(values, FloatTag(), row + at, count);
  }
};

template <typename Body>
HWY_INLINE void for_each_vector(Index width, const Body& body) {
  Index at = 0;
  for (; at + kLanes <= width; at += kLanes) {
    body(WholeVector{at});
  }
  if (at < width) {
    body(PartVector{at, static_cast<std::size_t>(width - at)});
  }
}

/// Copies `rows` rows of `width` values.
inline void copy_rows(const float* from, Index from_stride, Index rows, Index width, float* to,
                      Index to_stride) {
  for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_vector(width, [&](auto part) HWY_ATTR { part.write(part.read(from), to); });
  }
}

template <bool kAdd>
HWY_INLINE void transpose_four_by_four(const float* from, Index from_stride, float* to,
                                       Index to_stride) {
  const hn::FixedTag<float, 4> four;
  const auto row = [&](Index j) HWY_ATTR { return hn::LoadU(four, from + (j * from_stride)); };
  const auto put = [&](auto values, Index j) HWY_ATTR {
    float* target = to + (j * to_stride);
    hn::StoreU(kAdd ? values + hn::LoadU(four, target) : values, four, target);
  };
  const auto low02 = hn::InterleaveLower(four, row(0), row(2));
  const auto low13 = hn::InterleaveLower(four, row(1), row(3));
  const auto high02 = hn::InterleaveUpper(four, row(0), row(2));
  const auto high13 = hn::InterleaveUpper(four, row(1), row(3));
  put(hn::InterleaveLower(four, low02, low13), 0);
  put(hn::InterleaveUpper(four, low02, low13), 1);
  put(hn::InterleaveLower(four, high02, high13), 2);
  put(hn::InterleaveUpper(four, high02, high13), 3);
}

/// from [rows, width] to [width, rows], which with kAdd is added to.
template <bool kAdd = false>
void transpose(const float* from, Index from_stride, Index rows, Index width, float* to,
               Index to_stride) {
  const Index whole_rows = rows / 4 * 4;
  const Index whole_width = width / 4 * 4;
  for (Index row = 0; row < whole_rows; row += 4) {
    for (Index i = 0; i < whole_width; i += 4) {
      transpose_four_by_four<kAdd>(from + (row * from_stride) + i, from_stride,
                                   to + (i * to_stride) + row, to_stride);
    }
  }
  for (Index row = whole_width == width ? whole_rows : 0; row < rows; ++row) {
    for (Index i = row < whole_rows ? whole_width : 0; i < width; ++i) {
      float& target = to[(i * to_stride) + row];
      target = kAdd ? target + from[(row * from_stride) + i] : from[(row * from_stride) + i];
    }
  }
}

/// e^x for x up to about 0, to a relative 2e-7. NaN stays NaN. Below -60 it gives 0, which no sum
/// with a term near 1 can tell, and which keeps slow denormals out of the products that follow.
HWY_INLINE Floats exp_of_negative(Floats x) {
  const Floats log2_e = splat(1.44269504F);
  // Adding 1.5 x 2^23 rounds to an integer; with the 127, the low bits are the exponent of 2^n.
  const Floats rounder = splat(12582912.0F + 127.0F);
  const Floats shifted = hn::MulAdd(x, log2_e, rounder);
  const Floats fraction = hn::MulSub(x, log2_e, shifted - rounder);
  Floats power = splat(1.32647238e-3F);  // a minimax polynomial for 2^f on [-1/2, 1/2]
  power = hn::MulAdd(power, fraction, splat(9.67151299e-3F));
  power = hn::MulAdd(power, fraction, splat(5.55073358e-2F));
  power = hn::MulAdd(power, fraction, splat(0.240222424F));
  power = hn::MulAdd(power, fraction, splat(0.693147004F));
  power = hn::MulAdd(power, fraction, splat(1.0F));
  const Floats whole = hn::BitCast(FloatTag(), hn::ShiftLeft<23>(hn::BitCast(BitsTag(), shifted)));
  return hn::IfThenZeroElse(x < splat(-60.0F), power * whole);
}

/// The gain or 0 for each lane, where `indices` holds row * kRowStep + column.
HWY_INLINE Floats dropout_factors(const DropoutMask& mask, Bits indices) {
  Bits x = indices + splat_bits(static_cast<std::uint32_t>(mask.key));
  x = (x ^ hn::ShiftRight<16>(x)) * splat_bits(DropoutMask::kFirstFactor);
  x = x ^ splat_bits(static_cast<std::uint32_t>(mask.key >> 32U));
  x = (x ^ hn::ShiftRight<15>(x)) * splat_bits(DropoutMask::kSecondFactor);
  return hn::IfThenZeroElse(hn::RebindMask(FloatTag(), x < splat_bits(mask.threshold)),
                            splat(mask.gain));
}

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
