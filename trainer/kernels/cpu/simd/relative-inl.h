// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_RELATIVE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_RELATIVE_INL_H
#undef POSWEEP_RELATIVE_INL_H
#else
#define POSWEEP_RELATIVE_INL_H
#endif

#include "trainer/kernels/cpu/simd/row_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

/// Products with a table of vectors by distance. Keys beyond the table's reach are skipped.
class DistanceTable {
 public:
  DistanceTable(const Packed& table, Index length)
      : table_(table),
        columns_(table.transposed()),
        skewed_(table ? kWide * (std::min(table.rows, length) + (3 * kWide)) : 0),
        group_(table ? 2 * kGroup * kGroupSpan : 0) {}

  // relative_shift() and collect() take a table by descending distance. A query's products with the
  // table are its scores, shifted by one column per query (the relative shift). A transposition
  // whose stride is one less than the row's length undoes that shift.

  /// in [i, j] += row i of x . table(i - j)
  void relative_shift(const RowBlock& row_block, const Packed& x, float* in) const {
    const Band band = band_of(row_block);
    multiply<false>({x.at(row_block.first_query), x.stride, 1, columns_.at(0, band.first_entry),
                     columns_.stride, skewed_.at(), band.entries, kWide, band.entries, x.columns});
    transpose<true>(skewed_.at(kWide - 1), band.entries - 1, kWide, row_block.keys - band.first_row,
                    in + (band.first_row * kWide), kWide);
  }

  /// Row i of `sums` += the sum over j of in [i, j] table(i - j), and d_table(i - j) += in [i, j]
  /// row i of x. Either result may be null.
  void collect(const RowBlock& row_block, const float* in, const Packed* sums, const Packed& x,
               const Packed* d_table) const {
    const Band band = band_of(row_block);
    std::fill_n(skewed_.at(), kWide * band.entries, 0.0F);
    transpose(in + (band.first_row * kWide), kWide, row_block.keys - band.first_row, kWide,
              skewed_.at(kWide - 1), band.entries - 1);
    const Index stride = table_.stride;
    if (sums != nullptr) {
      multiply<true>({skewed_.at(), band.entries, 1, table_.at(band.first_entry), stride,
                      sums->at(row_block.first_query), stride, kWide, stride, band.entries});
    }
    if (d_table != nullptr) {
      multiply<true>({skewed_.at(), 1, band.entries, x.at(row_block.first_query), stride,
                      d_table->at(band.first_entry), stride, band.entries, stride, kWide});
    }
  }

  // The next two take a table by ascending distance. A key's products with it are already in the
  // order of its row of scores.

  /// in [i, j] += key j . table(i - j)
  void relative_shift_by_key(const RowBlock& row_block, const Packed& keys, float* in) const {
    for_each_group(row_block, [&](Index row, Index count, Index entry) HWY_ATTR {
      multiply<false>({keys.at(row_block.first_key + row), keys.stride, 1, columns_.at(0, entry),
                       columns_.stride, group_.at(), kGroupSpan, count, kGroupSpan, keys.columns});
      for (Index key = 0; key < count; ++key) {
        for (Index lane = 0; lane < kWide; lane += kLanes) {
          add_to(load(group_.at(in_group(key) + lane)), in + ((row + key) * kWide) + lane);
        }
      }
    });
  }

  void collect_by_key(const RowBlock& row_block, const float* in, const Packed& keys,
                      const Packed& d_keys, const Packed& d_table) const {
    float* group = group_.at(kGroup * kGroupSpan);  // its corners stay 0
    const Index stride = table_.stride;
    for_each_group(row_block, [&](Index row, Index count, Index entry) HWY_ATTR {
      copy_rows(in + (row * kWide), kWide, count, kWide, group + in_group(0), kGroupSpan - 1);
      multiply<true>({group, kGroupSpan, 1, table_.at(entry), stride,
                      d_keys.at(row_block.first_key + row), stride, count, stride, kGroupSpan});
      multiply<true>({group, 1, kGroupSpan, keys.at(row_block.first_key + row), stride,
                      d_table.at(entry), stride, kGroupSpan, stride, count});
    });
  }

 private:
  static constexpr Index kGroup = 16;                  // keys per group
  static constexpr Index kGroupSpan = kGroup + kWide;  // distances that a group covers

  struct Band {
    Index first_row;    // of the row block
    Index first_entry;  // of a table by descending distance
    Index entries;
  };

  Band band_of(const RowBlock& row_block) const {
    const Index reach = table_.rows - (2 * kDistanceMargin) + row_block.first_distance;
    const Index row = std::max<Index>(0, row_block.distance(0) - reach + 1);
    const Index largest = row_block.distance(row) + kWide - 1;
    return {row, reach - 1 + kDistanceMargin - largest,
            round_up(row_block.keys - row + kWide - 1, kLanes)};
  }

  static Index in_group(Index key) { return (key * kGroupSpan) + kGroup - 1 - key; }

  template <typename Body>
  HWY_INLINE void for_each_group(const RowBlock& row_block, const Body& body) const {
    for (Index row = band_of(row_block).first_row; row < row_block.keys; row += kGroup) {
      body(row, std::min(kGroup, row_block.keys - row), row_block.rising(row + kGroup - 1));
    }
  }

  const Packed& table_;
  Packed columns_;
  Buffer skewed_;
  Buffer group_;
};

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
