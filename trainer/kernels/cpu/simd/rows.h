#pragma once

#include <cstdint>
#include <string>

#include "trainer/kernels/cpu/simd/dropout_mask.h"

namespace posweep::cpu {

/// The shape of every matrix in a call, each stored densely, row after row.
struct Rows {
  std::int64_t count = 0;
  std::int64_t width = 0;
};

struct Norm {
  const float* gain = nullptr;
  const float* bias = nullptr;  // may be null
  float epsilon = 0;
  bool centred = true;  // layer norm, else RMS norm
};

enum class Activation : std::uint8_t { gelu, gelu_tanh, relu, silu };

struct Convolution {
  const float* taps = nullptr;  // [count, width]
  std::int64_t count = 0;
  const std::int64_t* token_positions = nullptr;  // each row's, in its document
  std::int64_t rows_left = 0;                     // from this call's first row to the tensor's end
};

/// The vector kernels of one instruction set. Arguments named `..._sums` are added to.
struct RowKernels {
  /// `moments` [count, 2] gets each row's mean and inverse deviation.
  void (*normalise)(Rows rows, Norm norm, const float* x, float* y, float* moments);
  /// `d_residual` is added to dx. It and `bias_sums` may be null.
  void (*normalise_backward)(Rows rows, Norm norm, const float* x, const float* moments,
                             const float* dy, const float* d_residual, float* dx, float* gain_sums,
                             float* bias_sums);

  /// y = activation(x + bias), and x is overwritten by the derivative there. `bias` may be null.
  void (*activate)(Rows rows, Activation activation, const float* bias, float* x, float* y);
  /// slopes *= dy. `column_sums`, of the result, may be null.
  void (*activate_backward)(Rows rows, const float* dy, float* slopes, float* column_sums);

  /// result = activation(x) or, if `gated`, activation(x's first half) times its second half.
  /// `rows` is that output's shape. If `dy` is not null, `result` gets x's gradient instead.
  void (*apply_curve)(Rows rows, Activation activation, bool gated, const float* x, const float* dy,
                      float* result);

  /// y = x + its causal convolution. This and its backward pass also read rows outside `rows`.
  void (*convolve)(Rows rows, Convolution convolution, const float* x, float* y);
  void (*convolve_backward)(Rows rows, Convolution convolution, const float* x, const float* dy,
                            float* dx, float* tap_sums);

  /// y += bias + residual. Either may be null.
  void (*add_bias)(Rows rows, const float* bias, const float* residual, float* y);
  void (*sum_columns)(Rows rows, const float* x, float* column_sums);

  void (*drop)(Rows rows, DropoutMask mask, const float* x, float* y);

  /// x becomes e^(x - its row's peak); `totals` gets each row's sum of that.
  void (*exponentiate)(Rows rows, float* x, float* peaks, float* totals);
  void (*scale_rows)(Rows rows, const float* factors, float* x);
};

/// Those of the best instruction set that this processor has.
const RowKernels& row_kernels();

/// Its name, such as "AVX2".
std::string instruction_set();

}  // namespace posweep::cpu
