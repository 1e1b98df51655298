// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_ROW_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_ROW_BLOCK_INL_H
#undef POSWEEP_ROW_BLOCK_INL_H
#else
#define POSWEEP_ROW_BLOCK_INL_H
#endif

#include <algorithm>
#include <limits>
#include <vector>

#include "support/numbers.h"
#include "trainer/kernels/cpu/simd/buffer.h"
#include "trainer/kernels/cpu/simd/product-inl.h"
#include "trainer/kernels/cpu/simd/rotary-inl.h"
#include "trainer/kernels/cpu/simd/row_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

// A row block has a row per key and a lane per query, kWide values to the row.
constexpr Index kWide = kRowBlockQueries;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// A matrix whose rows are padded to whole SIMD vectors. kWide x `spare_columns` zeros follow it,
/// so that the last row block may run past the end.
struct Packed {
  Packed(Index row_count, Index column_count, Index spare_columns = 1)
      : rows(row_count),
        columns(column_count),
        stride(round_up(columns, kLanes)),
        values(rows == 0 ? 0 : (rows * stride) + (kWide * spare_columns)) {}

  explicit operator bool() const { return rows > 0; }
  float* at(Index row = 0, Index column = 0) const { return values.at((row * stride) + column); }

  Packed transposed() const {
    Packed flipped(columns, rows);
    transpose(at(), stride, rows, columns, flipped.at(), flipped.stride);
    return flipped;
  }

  Index rows;
  Index columns;
  Index stride;
  Buffer values;
};

/// The queries and keys of the row block at hand.
struct RowBlock {
  Index first_query = 0;
  Index first_key = 0;
  Index keys = 0;
  Index first_distance = 0;  // of the whole problem
  /// Each query's visible keys [start, end), relative to first_key. Lanes past the last query
  /// repeat its range.
  std::array<float, kWide> starts{};
  std::array<float, kWide> ends{};

  /// The distance from the key in `row` to the block's first query.
  Index distance(Index row) const { return first_query - first_key - row; }
  /// That distance's index in a table by ascending distance.
  Index rising(Index row) const { return kDistanceMargin - first_distance + distance(row); }

  /// Calls body(row, lane, the vector's offset in the row block).
  template <typename Body>
  HWY_INLINE void for_each(const Body& body) const {
    for (Index row = 0, count = keys; row < count; ++row) {
      for (Index lane = 0; lane < kWide; lane += kLanes) {
        body(row, lane, (row * kWide) + lane);
      }
    }
  }
};

/// One head's packed parts, their gradients, and its working memory.
struct HeadWork {
  const Packed& operator[](Part part) const { return parts[part]; }
  const Packed& d(Part part) const { return gradients[part]; }

  std::vector<Packed> parts;
  std::vector<Packed> gradients;  // all empty in the forward pass
  DropoutMask dropout;
  Buffer scores;     // [keys, kWide]; later overwritten by the attention weights
  Buffer changes;    // [keys, kWide]: the gradient of `scores`
  Buffer queries;    // [D, kWide]
  Buffer d_queries;  // the same
};

/// The row block's queries' rows of `x`, as [columns, kWide].
inline void into_lanes(const RowBlock& row_block, const Packed& x, float* lanes) {
  transpose(x.at(row_block.first_query), x.stride, kWide, x.columns, lanes, kWide);
}

inline void add_from_lanes(const RowBlock& row_block, const float* lanes, const Packed& x) {
  transpose<true>(lanes, kWide, x.columns, kWide, x.at(row_block.first_query), x.stride);
}

/// out [count, kWide] = `count` rows of x from `first` on, times lanes
inline void rows_times_lanes(const Packed& x, Index first, Index count, const float* lanes,
                             float* out) {
  multiply<false>({x.at(first), x.stride, 1, lanes, kWide, out, kWide, count, kWide, x.columns});
}

/// lanes += those rows of x, transposed, times in [count, kWide]
inline void add_by_query(const Packed& x, Index first, Index count, const float* in, float* lanes) {
  constexpr Index kInFirstCache = 96;
  for (Index row = 0; row < count; row += kInFirstCache) {
    multiply<true>({x.at(first + row), 1, x.stride, in + (row * kWide), kWide, lanes, kWide,
                    x.columns, kWide, std::min(kInFirstCache, count - row)});
  }
}

/// those rows of x += in [count, kWide] times query_rows [kWide, x.stride]
inline void add_by_key(const float* in, const float* query_rows, const Packed& x, Index first,
                       Index count) {
  multiply<true>(
      {in, kWide, 1, query_rows, x.stride, x.at(first), x.stride, count, x.stride, kWide});
}

/// Adds each value of a row block to its entry of a table by rising distance.
inline void add_by_distance(const RowBlock& row_block, const float* in, float* table) {
  // Rows that follow each other would overlap in the table, and wait for each other's stores.
  for (Index phase = 0; phase < kWide; ++phase) {
    for (Index row = phase; row < row_block.keys; row += kWide) {
      for (Index lane = 0; lane < kWide; lane += kLanes) {
        add_to(load(in + (row * kWide) + lane), table + row_block.rising(row) + lane);
      }
    }
  }
}

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
