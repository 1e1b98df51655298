#pragma once

#include <cstdint>

namespace posweep::cpu {

/// The number of values of b that are packed at a time, to fit the L2 cache.
constexpr std::int64_t kBlockValues = std::int64_t{96} * 1024;

/// One of the two steps is 1.
struct Matrix {
  const float* values = nullptr;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;
};

/// c [rows, columns] = a [rows, pairs] x b [pairs, columns], with float32 sums. An element of `a`
/// or `b` is two bf16 values that are neighbours in depth, as AVX512-BF16 and AMX take them. `a` is
/// dense, and `pairs` is a multiple of 16.
struct PairTile {
  const void* a;
  const void* b;
  std::int64_t b_stride;
  float* c;
  std::int64_t c_stride;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t pairs;
  bool add;
};

using PairKernel = void (*)(const PairTile&);

struct Product {
  Matrix a;  // [rows, depth]
  Matrix b;  // [depth, columns]
  float* c = nullptr;
  std::int64_t c_stride = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;  // at least 1
  bool add = false;        // to c, instead of overwriting it
  bool bf16 = false;       // rounds the values of a and b as it packs them
  /// For bf16. Without one, float32 instructions multiply the rounded values.
  PairKernel pair_kernel = nullptr;
};

/// c = a x b, on the calling thread.
void multiply_matrices(const Product& product);

/// True if multiply_matrices beats the BLAS on this CPU. On AMD, MKL runs neither its best code nor
/// AVX-512. On Intel, MKL is slower only if `a` needs no packing and `b` fits in one block.
bool own_product_is_faster(bool a_by_rows, std::int64_t b_values);

}  // namespace posweep::cpu
