#include "trainer/kernels/cpu/simd/product.h"

#include <algorithm>

#include "support/numbers.h"
#include "trainer/kernels/cpu/simd/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/simd/product.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/simd/bf16-inl.h"
#include "trainer/kernels/cpu/simd/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {
namespace {

// A block of b is packed into panels that stay in the L2 cache. Then kRowBlock rows of a at a time
// are multiplied by every panel.
constexpr Index kPanel = kMaxVectors * kLanes;
constexpr Index kMaxDepth = 256;
constexpr Index kRowBlock = 48;
/// Values that lie further apart would share a few cache sets. Nearer ones are read where they are,
/// so that waiting for them overlaps with the arithmetic.
constexpr Index kMaxNearStep = 256;
constexpr Index kAmxPairs = 16;  // the depth of one of its tiles

Matrix from(Matrix matrix, Index row, Index column) {
  matrix.values += (row * matrix.row_step) + (column * matrix.column_step);
  return matrix;
}

/// The depth of the packed matrices, in values or in pairs.
Index packed_depth(const Product& p, Index depth) {
  return p.pair_kernel == nullptr ? depth : round_up(divide_up(depth, 2), kAmxPairs);
}

struct Scratch {
  Buffer panels{kBlockValues};
  Buffer row_block{kMaxDepth * kRowBlock};
  Buffer ragged{kRowBlock * kPanel};
  Buffer pairs{kMaxDepth * std::max(kPanel, kRowBlock)};  // before they are transposed
};

/// b's `width` columns from `column` on, to a panel [packed depth, kPanel] with zeros past them.
void pack_panel(const Product& p, Index column, Index width, const Scratch& scratch) {
  const Matrix b = from(p.b, 0, column);
  const Index depth = packed_depth(p, p.depth);
  float* panel = scratch.panels.at(column * depth);
  if (width % kLanes != 0) {
    std::fill_n(panel, depth * kPanel, 0.0F);
  }
  if (p.pair_kernel != nullptr && b.column_step == 1) {
    pair_rows(b.values, b.row_step, p.depth, width, depth, panel, kPanel);
  } else if (p.pair_kernel != nullptr) {
    pair_columns(b.values, b.column_step, width, p.depth, depth, scratch.pairs.at());
    transpose(scratch.pairs.at(), depth, width, depth, panel, kPanel);
  } else if (b.column_step == 1) {
    (p.bf16 ? round_rows : copy_rows)(b.values, b.row_step, depth, width, panel, kPanel);
  } else {
    transpose(b.values, b.column_step, width, depth, panel, kPanel);
    if (p.bf16) {
      round_rows(panel, kPanel, depth, width, panel, kPanel);
    }
  }
}

/// a's `rows` rows from `row` on, as the kernel reads them best.
Matrix pack_rows(const Product& p, Index row, Index rows, const Scratch& scratch) {
  const Matrix a = from(p.a, row, 0);
  const Index depth = packed_depth(p, p.depth);
  float* block = scratch.row_block.at();
  if (p.pair_kernel != nullptr && a.column_step == 1) {
    pair_columns(a.values, a.row_step, rows, p.depth, depth, block);
  } else if (p.pair_kernel != nullptr) {
    pair_rows(a.values, a.column_step, p.depth, rows, depth, scratch.pairs.at(), kRowBlock);
    transpose(scratch.pairs.at(), kRowBlock, depth, rows, block, depth);
  } else if (a.column_step > (p.bf16 ? 1 : kMaxNearStep)) {
    (p.bf16 ? round_rows : copy_rows)(a.values, a.column_step, depth, rows, block, kRowBlock);
    return {block, 1, kRowBlock};
  } else if (p.bf16) {
    round_rows(a.values, a.row_step, rows, depth, block, depth);
  } else {
    return a;
  }
  return {block, depth, 1};
}

/// A product whose b fits the cache.
void multiply_block(const Product& p, const Scratch& scratch) {
  const Index depth = packed_depth(p, p.depth);
  for (Index column = 0; column < p.columns; column += kPanel) {
    pack_panel(p, column, std::min(kPanel, p.columns - column), scratch);
  }
  for (Index row = 0; row < p.rows; row += kRowBlock) {
    const Index rows = std::min(kRowBlock, p.rows - row);
    const Matrix a = pack_rows(p, row, rows, scratch);
    for (Index column = 0; column < p.columns; column += kPanel) {
      const Index width = std::min(kPanel, p.columns - column);
      float* c = p.c + (row * p.c_stride) + column;
      const bool whole = width % kLanes == 0;
      if (!whole && p.add) {
        copy_rows(c, p.c_stride, rows, width, scratch.ragged.at(), kPanel);
      }
      const TileProduct tile{a.values,
                             a.row_step,
                             a.column_step,
                             scratch.panels.at(column * depth),
                             kPanel,
                             whole ? c : scratch.ragged.at(),
                             whole ? p.c_stride : kPanel,
                             rows,
                             round_up(width, kLanes),
                             depth};
      if (p.pair_kernel != nullptr) {
        p.pair_kernel(
            {tile.a, tile.b, kPanel, tile.c, tile.c_stride, rows, tile.columns, depth, p.add});
      } else {
        p.add ? multiply<true>(tile) : multiply<false>(tile);
      }
      if (!whole) {
        copy_rows(scratch.ragged.at(), kPanel, rows, width, c, p.c_stride);
      }
    }
  }
}

void multiply_all(const Product& p) {
  thread_local const Scratch scratch;
  const Index most_depth = p.pair_kernel == nullptr ? kMaxDepth : 2 * kMaxDepth;
  const Index depth = divide_up(p.depth, divide_up(p.depth, most_depth));
  const Index most_columns = kBlockValues / packed_depth(p, depth) / kPanel * kPanel;
  const Index columns = round_up(divide_up(p.columns, divide_up(p.columns, most_columns)), kPanel);
  for (Index column = 0; column < p.columns; column += columns) {
    for (Index k = 0; k < p.depth; k += depth) {
      Product block = p;
      block.a = from(p.a, 0, k);
      block.b = from(p.b, k, column);
      block.c += column;
      block.columns = std::min(columns, p.columns - column);
      block.depth = std::min(depth, p.depth - k);
      block.add = p.add || k > 0;
      multiply_block(block, scratch);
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
