#include "trainer/kernels/cpu/simd/product.h"

#include <algorithm>

#include "support/numbers.h"
#include "trainer/kernels/cpu/simd/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/simd/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {
namespace {

// A block of b is packed into panels that stay in the L2 cache. Then kRowBlock rows of a at a time
// are multiplied by every panel.
constexpr Index kPanel = kMaxVectors * kLanes;
constexpr Index kMaxDepth = 256;
constexpr Index kRowBlock = 48;

/// b [depth, width] to panel [depth, kPanel], with zeros past the width.
void pack_panel(Matrix b, Index depth, Index width, float* panel) {
  if (width % kLanes != 0) {
    std::fill_n(panel, depth * kPanel, 0.0F);
  }
  if (b.column_step == 1) {
    copy_rows(b.values, b.row_step, depth, width, panel, kPanel);
  } else {
    transpose(b.values, b.column_step, width, depth, panel, kPanel);
  }
}

Matrix from(Matrix matrix, Index row, Index column) {
  matrix.values += (row * matrix.row_step) + (column * matrix.column_step);
  return matrix;
}

/// A product whose b fits the cache, and is packed in `panels`.
void multiply_block(const Product& p, const float* panels, float* row_block, float* ragged) {
  for (Index row = 0; row < p.rows; row += kRowBlock) {
    const Index rows = std::min(kRowBlock, p.rows - row);
    Matrix a = from(p.a, row, 0);
    if (a.column_step != 1) {  // far-apart columns would share a few cache sets
      copy_rows(a.values, a.column_step, p.depth, rows, row_block, kRowBlock);
      a = {row_block, 1, kRowBlock};
    }
    for (Index column = 0; column < p.columns; column += kPanel) {
      const Index width = std::min(kPanel, p.columns - column);
      float* c = p.c + (row * p.c_stride) + column;
      const bool whole = width % kLanes == 0;
      if (!whole && p.add) {
        copy_rows(c, p.c_stride, rows, width, ragged, kPanel);
      }
      const TileProduct tile{a.values,
                             a.row_step,
                             a.column_step,
                             panels + (column * p.depth),
                             kPanel,
                             whole ? c : ragged,
                             whole ? p.c_stride : kPanel,
                             rows,
                             round_up(width, kLanes),
                             p.depth};
      p.add ? multiply<true>(tile) : multiply<false>(tile);
      if (!whole) {
        copy_rows(ragged, kPanel, rows, width, c, p.c_stride);
      }
    }
  }
}

void multiply_all(const Product& p) {
  constexpr Index kRowBlockValues = kMaxDepth * kRowBlock;
  thread_local const Buffer scratch(kBlockValues + kRowBlockValues + (kRowBlock * kPanel));
  const Index depth = divide_up(p.depth, divide_up(p.depth, kMaxDepth));
  const Index most_columns = kBlockValues / depth / kPanel * kPanel;
  const Index columns = round_up(divide_up(p.columns, divide_up(p.columns, most_columns)), kPanel);
  for (Index column = 0; column < p.columns; column += columns) {
    for (Index k = 0; k < p.depth; k += depth) {
      const Product block{from(p.a, 0, k),
                          from(p.b, k, column),
                          p.c + column,
                          p.c_stride,
                          p.rows,
                          std::min(columns, p.columns - column),
                          std::min(depth, p.depth - k),
                          p.add || k > 0};
      for (Index j = 0; j < block.columns; j += kPanel) {
        pack_panel(from(block.b, 0, j), block.depth, std::min(kPanel, block.columns - j),
                   scratch.at(j * block.depth));
      }
      multiply_block(block, scratch.at(), scratch.at(kBlockValues),
                     scratch.at(kBlockValues + kRowBlockValues));
    }
  }
}

Index lane_count() { return kLanes; }

}  // namespace
}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace posweep::cpu {

HWY_EXPORT(multiply_all);
HWY_EXPORT(lane_count);

void multiply_matrices(const Product& product) {
  if (product.rows > 0 && product.columns > 0) {
    HWY_DYNAMIC_DISPATCH(multiply_all)(product);
  }
}

bool own_product_is_faster([[maybe_unused]] bool a_by_rows,
                           [[maybe_unused]] std::int64_t b_values) {
#if HWY_ARCH_X86
  const std::int64_t lanes = HWY_DYNAMIC_DISPATCH(lane_count)();
  return __builtin_cpu_is("amd") ? lanes >= 8
                                 : lanes >= 16 && a_by_rows && b_values <= kBlockValues;
#else
  return false;
#endif
}

}  // namespace posweep::cpu
#endif
