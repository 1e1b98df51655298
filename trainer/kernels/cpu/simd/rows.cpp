#include "trainer/kernels/cpu/simd/rows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

void normalise(Rows rows, Norm norm, const float* x, float* y, float* moments) {
  const float range = 1 / static_cast<float>(rows.width);
  for (Index row = 0; row < rows.count; ++row, x += rows.width, y += rows.width, moments += 2) {
    Floats sum = splat(0);
    if (norm.centred) {
      for_each_vector(rows.width, [&](auto part) HWY_ATTR { sum = sum + part.read(x); });
    }
    const float mean = total(sum) * range;
    Floats squares = splat(0);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats centred = part.read(x, mean) - splat(mean);
      squares = hn::MulAdd(centred, centred, squares);
    });
    const float inverse = 1 / std::sqrt((total(squares) * range) + norm.epsilon);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats bias = norm.bias == nullptr ? splat(0) : part.read(norm.bias);
      const Floats unit = (part.read(x) - splat(mean)) * splat(inverse);
      part.write(hn::MulAdd(unit, part.read(norm.gain), bias), y);
    });
    moments[0] = mean;
    moments[1] = inverse;
  }
}

/// With u the normalised row and g = dy x gain: dx = inverse x (g - mean(g) - u x mean(g u)).
void normalise_backward(Rows rows, Norm norm, const float* x, const float* moments, const float* dy,
                        const float* d_residual, float* dx, float* gain_sums, float* bias_sums) {
  const float range = 1 / static_cast<float>(rows.width);
  for (Index row = 0; row < rows.count;
       ++row, x += rows.width, dy += rows.width, dx += rows.width) {
    const Floats mean = splat(moments[2 * row]);
    const Floats inverse = splat(moments[(2 * row) + 1]);
    Floats sum = splat(0);
    Floats projection = splat(0);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats unit = (part.read(x) - mean) * inverse;
      const Floats change = part.read(dy);
      const Floats gained = change * part.read(norm.gain);
      sum = sum + gained;
      projection = hn::MulAdd(gained, unit, projection);
      part.write(hn::MulAdd(change, unit, part.read(gain_sums)), gain_sums);
      if (bias_sums != nullptr) {
        part.write(change + part.read(bias_sums), bias_sums);
      }
    });
    const Floats shift = splat(norm.centred ? total(sum) * range : 0);
    const Floats tilt = splat(total(projection) * range);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats unit = (part.read(x) - mean) * inverse;
      const Floats centred = hn::MulSub(part.read(dy), part.read(norm.gain), shift);
      const Floats other =
          d_residual == nullptr ? splat(0) : part.read(d_residual + (row * rows.width));
      part.write(hn::MulAdd(hn::NegMulAdd(unit, tilt, centred), inverse, other), dx);
    });
  }
}

/// Every activation is x * gate(x), with the gate in [0, 1]. `slope` is the gate's derivative.
struct Gate {
  Floats value;
  Floats slope;
};

HWY_INLINE Gate sigmoid(Floats x) {
  const Floats small = exp_of_negative(hn::Neg(hn::Abs(x)));
  const Floats upper = splat(1) / (splat(1) + small);
  const Floats lower = small * upper;
  return {hn::IfThenElse(x < splat(0), lower, upper), lower * upper};
}

/// The normal distribution function to 1e-7, by Abramowitz and Stegun's formula 26.2.17.
HWY_INLINE Gate normal_gate(Floats x) {
  const Floats density = exp_of_negative(x * x * splat(-0.5F)) * splat(0.39894228F);
  const Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1));
  Floats series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
  series = hn::MulAdd(series, t, splat(1.781477937F));
  series = hn::MulAdd(series, t, splat(-0.356563782F));
  series = hn::MulAdd(series, t, splat(0.319381530F));
  const Floats tail = density * (series * t);
  return {hn::IfThenElse(x < splat(0), tail, splat(1) - tail), density};
}

template <Activation kCurve>
HWY_INLINE Gate gate(Floats x) {
  if constexpr (kCurve == Activation::gelu) {
    return normal_gate(x);
  } else if constexpr (kCurve == Activation::gelu_tanh) {
    // (1 + tanh u) / 2 = sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3)
    const Floats linear = splat(1.5957691216F);
    const Floats cubic = splat(1.5957691216F * 0.044715F) * x * x;
    const Gate inner = sigmoid(x * (linear + cubic));
    return {inner.value, inner.slope * hn::MulAdd(splat(3), cubic, linear)};
  } else if constexpr (kCurve == Activation::relu) {
    return {hn::IfThenElseZero(x > splat(0), splat(1)), splat(0)};
  } else {
    return sigmoid(x);
  }
}

/// Calls body(the activation as a constant).
template <typename Body>
HWY_INLINE void with_curve(Activation activation, const Body& body) {
  switch (activation) {
    case Activation::gelu:
      return body(std::integral_constant<Activation, Activation::gelu>());
    case Activation::gelu_tanh:
      return body(std::integral_constant<Activation, Activation::gelu_tanh>());
    case Activation::relu:
      return body(std::integral_constant<Activation, Activation::relu>());
    case Activation::silu:
      return body(std::integral_constant<Activation, Activation::silu>());
  }
}

void activate(Rows rows, Activation activation, const float* bias, float* x, float* y) {
  with_curve(activation, [&](auto curve) HWY_ATTR {
    for (Index row = 0; row < rows.count; ++row, x += rows.width, y += rows.width) {
      for_each_vector(rows.width, [=](auto part) HWY_ATTR {
        const Floats input = bias == nullptr ? part.read(x) : part.read(x) + part.read(bias);
        const Gate opening = gate<decltype(curve)::value>(input);
        part.write(input * opening.value, y);
        part.write(hn::MulAdd(input, opening.slope, opening.value), x);
      });
    }
  });
}

void apply_curve(Rows rows, Activation activation, bool gated, const float* x, const float* dy,
                 float* result) {
  const Index width = rows.width;
  const Index stride = gated ? 2 * width : width;
  with_curve(activation, [&](auto curve) HWY_ATTR {
    for (Index row = 0; row < rows.count; ++row, x += stride) {
      for_each_vector(width, [=](auto part) HWY_ATTR {
        const Floats input = part.read(x);
        const Floats other = gated ? part.read(x + width) : splat(1);
        const Gate opening = gate<decltype(curve)::value>(input);
        if (dy == nullptr) {
          part.write(input * opening.value * other, result + (row * width));
          return;
        }
        const Floats change = part.read(dy + (row * width));
        part.write(change * other * hn::MulAdd(input, opening.slope, opening.value),
                   result + (row * stride));
        if (gated) {
          part.write(change * input * opening.value, result + (row * stride) + width);
        }
      });
    }
  });
}

void convolve(Rows rows, Convolution convolution, const float* x, float* y) {
  const Index width = rows.width;
  for (Index row = 0; row < rows.count; ++row, x += width, y += width) {
    const Index taps = std::min(convolution.count, convolution.token_positions[row] + 1);
    for_each_vector(width, [=](auto part) HWY_ATTR {
      Floats sum = part.read(x);
      for (Index m = 0; m < taps; ++m) {
        sum =
            hn::MulAdd(part.read(convolution.taps + (m * width)), part.read(x - (m * width)), sum);
      }
      part.write(sum, y);
    });
  }
}

void convolve_backward(Rows rows, Convolution convolution, const float* x, const float* dy,
                       float* dx, float* tap_sums) {
  const Index width = rows.width;
  for (Index row = 0; row < rows.count; ++row, x += width, dy += width, dx += width) {
    Index taps = 1;  // the rows that read this one
    while (taps < convolution.count && row + taps < convolution.rows_left &&
           convolution.token_positions[row + taps] >= taps) {
      ++taps;
    }
    for_each_vector(width, [=](auto part) HWY_ATTR {
      Floats sum = part.read(dy);
      for (Index at = 0; at < taps * width; at += width) {
        const Floats change = part.read(dy + at);
        sum = hn::MulAdd(part.read(convolution.taps + at), change, sum);
        part.write(hn::MulAdd(part.read(x), change, part.read(tap_sums + at)), tap_sums + at);
      }
      part.write(sum, dx);
    });
  }
}

void activate_backward(Rows rows, const float* dy, float* slopes, float* column_sums) {
  for (Index row = 0; row < rows.count; ++row, dy += rows.width, slopes += rows.width) {
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats change = part.read(dy) * part.read(slopes);
      part.write(change, slopes);
      if (column_sums != nullptr) {
        part.write(change + part.read(column_sums), column_sums);
      }
    });
  }
}

void add_bias(Rows rows, const float* bias, const float* residual, float* y) {
  for (Index row = 0; row < rows.count; ++row, y += rows.width) {
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats sum = bias == nullptr ? part.read(y) : part.read(y) + part.read(bias);
      part.write(residual == nullptr ? sum : sum + part.read(residual + (row * rows.width)), y);
    });
  }
}

void sum_columns(Rows rows, const float* x, float* column_sums) {
  for (Index row = 0; row < rows.count; ++row, x += rows.width) {
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      part.write(part.read(x) + part.read(column_sums), column_sums);
    });
  }
}

void drop(Rows rows, DropoutMask mask, const float* x, float* y) {
  for (Index row = 0; row < rows.count; ++row, x += rows.width, y += rows.width) {
    const Bits first = hn::Iota(BitsTag(), static_cast<std::uint32_t>(row) * DropoutMask::kRowStep);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Bits indices = first + splat_bits(static_cast<std::uint32_t>(part.at));
      part.write(part.read(x) * dropout_factors(mask, indices), y);
    });
  }
}

void exponentiate(Rows rows, float* x, float* peaks, float* totals) {
  for (Index row = 0; row < rows.count; ++row, x += rows.width) {
    Floats peak = splat(kMinusInfinity);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      peak = hn::Max(peak, part.read(x, kMinusInfinity));
    });
    peak = hn::MaxOfLanes(FloatTag(), peak);
    Floats sum = splat(0);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR {
      const Floats weight = exp_of_negative(part.read(x, kMinusInfinity) - peak);
      sum = sum + weight;
      part.write(weight, x);
    });
    peaks[row] = hn::GetLane(peak);
    totals[row] = total(sum);
  }
}

void scale_rows(Rows rows, const float* factors, float* x) {
  for (Index row = 0; row < rows.count; ++row, x += rows.width) {
    const Floats factor = splat(factors[row]);
    for_each_vector(rows.width, [&](auto part) HWY_ATTR { part.write(part.read(x) * factor, x); });
  }
}

const RowKernels* kernels() {
  static constexpr RowKernels kKernels = {
      normalise,    normalise_backward, activate, activate_backward, apply_curve,
      convolve,     convolve_backward,  add_bias, sum_columns,       drop,
      exponentiate, scale_rows};
  return &kKernels;
}

std::int64_t target() { return HWY_TARGET; }

}  // namespace
}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace posweep::cpu {

HWY_EXPORT(kernels);
HWY_EXPORT(target);

const RowKernels& row_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels)(); }

std::string instruction_set() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

}  // namespace posweep::cpu
#endif
