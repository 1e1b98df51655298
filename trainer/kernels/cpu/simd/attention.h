#pragma once

#include <cstdint>

#include "trainer/kernels/cpu/simd/dropout_mask.h"

namespace posweep::cpu {

/// Tables [length, pairs] that rotate pairs of features; none where `pairs` is 0.
struct RotaryTables {
  const float* cos = nullptr;
  const float* sin = nullptr;
  std::int64_t pairs = 0;
  bool interleaved = false;
};

/// One head of one sequence.
struct Head {
  std::int64_t length = 0;
  std::int64_t width = 0;
  /// Token t has its query at qkv + t * 3 * stride, its key at + stride and value at + 2 * stride.
  const float* qkv = nullptr;
  std::int64_t stride = 0;
  float scale = 1;
  bool causal = true;
  /// By query minus key: from 0 if causal, else from 1 - length, to length - 1. May be null.
  const float* bias = nullptr;
  RotaryTables query_rotary;
  RotaryTables key_rotary;
  DropoutMask dropout;  // rows are queries, columns keys

  float* output = nullptr;    // row t at t * stride
  float* log_sums = nullptr;  // [length]: the log-sum-exp of each query's scores
};

/// Laid out as their counterparts in Head. The results are overwritten; `bias` may be null.
struct HeadGradients {
  const float* output = nullptr;
  float* qkv = nullptr;
  float* bias = nullptr;
};

/// Both work a tile at a time, in memory that is linear in the length.
void attend(const Head& head);
void attend_backward(const Head& head, const HeadGradients& gradients);

}  // namespace posweep::cpu
