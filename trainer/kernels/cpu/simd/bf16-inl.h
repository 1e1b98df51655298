// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_BF16_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_BF16_INL_H
#undef POSWEEP_BF16_INL_H
#else
#define POSWEEP_BF16_INL_H
#endif

#include <algorithm>

#include "trainer/kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

/// The nearest bf16, with ties to even. It is a float32 whose lower 16 bits are 0.
HWY_INLINE Bits nearest_bf16(Floats x) {
  const Bits bits = hn::BitCast(BitsTag(), x);
  const Bits half = splat_bits(0x7FFF) + (hn::ShiftRight<16>(bits) & splat_bits(1));
  // A carry out of a NaN's payload would make it a number.
  const auto is_nan = hn::RebindMask(BitsTag(), hn::IsNaN(x));
  return hn::IfThenElse(is_nan, splat_bits(0x7FC00000), bits + half) & splat_bits(0xFFFF0000);
}

/// As copy_rows, but rounds each value to bf16. `to` may be `from`.
inline void round_rows(const float* from, Index from_stride, Index rows, Index width, float* to,
                       Index to_stride) {
  for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_vector(width, [&](auto part) HWY_ATTR {
      part.write(hn::BitCast(FloatTag(), nearest_bf16(part.read(from))), to);
    });
  }
}

// A pair is two bf16 values in the place of one float32, with the first in the lower half. So a
// matrix of pairs can be transposed like any other. Values past the depth are 0.

/// from [depth, width] to [pairs, width].
inline void pair_rows(const float* from, Index from_stride, Index depth, Index width, Index pairs,
                      float* to, Index to_stride) {
  for (Index k = 0; k < 2 * pairs; k += 2, to += to_stride) {
    for_each_vector(width, [&](auto part) HWY_ATTR {
      const auto row = [&](Index index) HWY_ATTR {
        return index < depth ? nearest_bf16(part.read(from + (index * from_stride)))
                             : splat_bits(0);
      };
      part.write(hn::BitCast(FloatTag(), hn::ShiftRight<16>(row(k)) | row(k + 1)), to);
    });
  }
}

/// from [rows, depth] to [rows, pairs], where `pairs` is a multiple of the vector length.
inline void pair_columns(const float* from, Index from_stride, Index rows, Index depth, Index pairs,
                         float* to) {
  const hn::Repartition<std::uint16_t, FloatTag> halves;
  for (Index row = 0; row < rows; ++row, from += from_stride) {
    const auto from_column = [&](Index k) HWY_ATTR {
      const auto left = static_cast<std::size_t>(std::max<Index>(depth - k, 0));
      return hn::BitCast(halves,
                         nearest_bf16(k + kLanes <= depth ? load(from + k)
                                                          : hn::LoadN(FloatTag(), from + k, left)));
    };
    for (Index k = 0; k < 2 * pairs; k += 2 * kLanes, to += kLanes) {
      const auto upper_halves = hn::ConcatOdd(halves, from_column(k + kLanes), from_column(k));
      store(hn::BitCast(FloatTag(), upper_halves), to);
    }
  }
}

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
