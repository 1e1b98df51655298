// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_REFLECTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_REFLECTIONS_INL_H
#undef POSWEEP_REFLECTIONS_INL_H
#else
#define POSWEEP_REFLECTIONS_INL_H
#endif

#include "trainer/kernels/cpu/simd/row_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

/// Query-key products under Reflections. A row block's keys start at a chunk boundary, and its
/// queries are exactly one chunk. To reach earlier keys, the queries are multiplied by each
/// intervening chunk's [D, D] product of reflections, the nearest chunk first.
class Reflector {
 public:
  Reflector(const HeadWork& head, Index row_block_size)
      : head_(head),
        products_(head[kChunkProducts]),
        width_(products_.columns),
        carried_((row_block_size / kWide / kWide + 1) * width_ * kWide),
        d_carried_(2 * width_ * kWide),
        rows_(kWide * products_.stride) {}

  void fill_scores(const RowBlock& row_block) const {
    const Index earlier = row_block.distance(0) / kWide;
    transpose(head_[kChunkScores].at(row_block.first_query), kWide, kWide, kWide,
              head_.scores.at(earlier * kWide * kWide), kWide);
    for (Index chunk = earlier - 1; chunk >= 0; --chunk) {
      const Index first = row_block.first_key + (chunk * kWide);
      if (chunk == earlier - 1) {
        std::copy_n(head_.queries.at(), width_ * kWide, carried(chunk));
      } else {
        multiply<false>({product_at(first + kWide), products_.stride, 1, carried(chunk + 1), kWide,
                         carried(chunk), kWide, width_, kWide, width_});
      }
      rows_times_lanes(head_[kKeyRows], first, kWide, carried(chunk),
                       head_.scores.at(chunk * kWide * kWide));
    }
  }

  void backward(const RowBlock& row_block) const {
    const Index earlier = row_block.distance(0) / kWide;
    transpose(head_.changes.at(earlier * kWide * kWide), kWide,
              row_block.keys - row_block.distance(0), kWide,
              head_.d(kChunkScores).at(row_block.first_query), kWide);
    float* sum = d_carried_.at();  // the gradient of carried(chunk)
    float* next = d_carried_.at(width_ * kWide);
    std::fill_n(sum, width_ * kWide, 0.0F);
    const Index stride = products_.stride;
    for (Index chunk = 0; chunk < earlier; ++chunk) {
      const Index first = row_block.first_key + (chunk * kWide);
      const float* changes = head_.changes.at(chunk * kWide * kWide);
      transpose(carried(chunk), kWide, width_, kWide, rows_.at(), stride);
      if (chunk > 0) {  // so far, `sum` is that of the chunk before
        add_by_key(sum, rows_.at(), head_.d(kChunkProducts), first / kWide * width_, width_);
        multiply<false>(
            {product_at(first), 1, stride, sum, kWide, next, kWide, width_, kWide, width_});
        std::swap(sum, next);
      }
      add_by_query(head_[kKeyRows], first, kWide, changes, sum);
      add_by_key(changes, rows_.at(), head_.d(kKeyRows), first, kWide);
    }
    std::copy_n(sum, width_ * kWide, head_.d_queries.at());
  }

 private:
  float* carried(Index chunk) const { return carried_.at(chunk * width_ * kWide); }
  const float* product_at(Index key) const { return products_.at(key / kWide * width_); }

  const HeadWork& head_;
  const Packed& products_;
  Index width_;
  Buffer carried_;  // for each chunk, the queries as they meet its keys: [D, kWide]
  Buffer d_carried_;
  Buffer rows_;
};

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
