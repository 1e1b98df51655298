// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_ROTARY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_ROTARY_INL_H
#undef POSWEEP_ROTARY_INL_H
#else
#define POSWEEP_ROTARY_INL_H
#endif

#include "trainer/kernels/cpu/simd/attention.h"
#include "trainer/kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

/// to = gain x the rotated row. A direction of -1 gives the transpose, which gradients need.
HWY_INLINE void rotate_row(const RotaryTables& rotary, Index position, float direction, float gain,
                           Index width, const float* HWY_RESTRICT from, float* HWY_RESTRICT to) {
  const Index pairs = rotary.pairs;
  const float* HWY_RESTRICT cos = rotary.cos + (position * pairs);
  const float* HWY_RESTRICT sin = rotary.sin + (position * pairs);
  if (rotary.interleaved) {
    for (Index pair = 0; pair < pairs; ++pair) {
      const float x = from[2 * pair];
      const float y = from[(2 * pair) + 1];
      to[2 * pair] = gain * ((x * cos[pair]) - (direction * y * sin[pair]));
      to[(2 * pair) + 1] = gain * ((y * cos[pair]) + (direction * x * sin[pair]));
    }
  } else {
    for_each_vector(pairs, [&](auto part) HWY_ATTR {
      const Floats along = part.read(cos) * splat(gain);
      const Floats across = part.read(sin) * splat(direction * gain);
      const Floats x = part.read(from);
      const Floats y = part.read(from + pairs);
      part.write(hn::NegMulAdd(y, across, x * along), to);
      part.write(hn::MulAdd(x, across, y * along), to + pairs);
    });
  }
  for_each_vector(width - (2 * pairs), [&](auto part) HWY_ATTR {
    part.write(part.read(from + (2 * pairs)) * splat(gain), to + (2 * pairs));
  });
}

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
