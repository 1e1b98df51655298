// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_SCANS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_SCANS_INL_H
#undef POSWEEP_SCANS_INL_H
#else
#define POSWEEP_SCANS_INL_H
#endif

#include "trainer/kernels/cpu/simd/row_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

struct Sigmoid {
  Floats value;
  Floats rest;  // 1 - value, without its rounding
};

HWY_INLINE Sigmoid sigmoid(Floats x) {
  const Floats small = exp_of_negative(hn::Neg(hn::Abs(x)));
  const Floats large = splat(1) / (splat(1) + small);
  const auto negative = x < splat(0);
  return {hn::IfThenElse(negative, small * large, large),
          hn::IfThenElse(negative, large, small * large)};
}

/// Turns masked scores into StickBreaking's weights, from the nearest key back.
inline void break_sticks(const RowBlock& row_block, float* scores, float* shares) {
  for (Index lane = 0; lane < kWide; lane += kLanes) {
    Floats left = splat(1);
    for (Index at = ((row_block.keys - 1) * kWide) + lane; at >= 0; at -= kWide) {
      const Sigmoid share = sigmoid(load(scores + at));
      const Floats weight = share.value * left;
      store(share.value, shares + at);
      // As in exp_of_negative, what is all but 0 must not become a slow denormal.
      store(hn::IfThenZeroElse(weight < splat(1e-26F), weight), scores + at);
      left = hn::IfThenZeroElse(left < splat(1e-18F), left) * share.rest;
    }
  }
}

/// A score's gradient is w dw - sigmoid(score) x (the sum of w dw over this and all earlier keys).
inline void break_sticks_backward(const RowBlock& row_block, const float* weights,
                                  const float* shares, float* changes) {
  for (Index lane = 0; lane < kWide; lane += kLanes) {
    Floats sum = splat(0);
    for (Index at = lane; at < row_block.keys * kWide; at += kWide) {
      const Floats own = load(weights + at) * load(changes + at);
      sum = sum + own;
      store(hn::NegMulAdd(load(shares + at), sum, own), changes + at);
    }
  }
}

/// The CountedKeys term. A key's position is the sum of sigmoid(score) from that key to the query,
/// and its score gains q . table[position], interpolated linearly. The sum is kept as an integer
/// part and a fraction, so that its rounding error does not grow with it.
class Counter {
 public:
  Counter(const HeadWork& head, Index row_block_size)
      : head_(head),
        table_(head[kCountTable]),
        largest_(table_.rows - 1),
        by_row_(table_ ? (table_.rows + 1) * kWide : 0),
        d_by_row_(table_ ? (table_.rows + 1) * kWide : 0),
        cells_(table_ ? row_block_size / kLanes : 0) {}

  void add(const RowBlock& row_block) {
    const hn::RebindToSigned<FloatTag> integers;
    const Floats most = splat(static_cast<float>(largest_));
    rows_times_lanes(table_, 0, table_.rows, head_.queries.at(), by_row_.at());
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      const Floats lanes = hn::Iota(FloatTag(), static_cast<float>(lane));
      Floats whole = splat(0);
      Floats fraction = splat(0);
      Index row = row_block.keys - 1;
      for (; row >= 0 && !hn::AllTrue(FloatTag(), whole >= most); --row) {
        float* score = head_.scores.at((row * kWide) + lane);
        const auto later = lanes < splat(static_cast<float>(-row_block.distance(row)));
        const Sigmoid gate = sigmoid(hn::IfThenElse(later, splat(kHidden), load(score)));
        const auto carry = fraction + gate.value >= splat(1);
        const Floats carried = hn::IfThenElseZero(carry, splat(1));
        whole = hn::Min(whole + carried, most);
        fraction = hn::IfThenElseZero(whole < most, fraction + gate.value - carried);
        const auto index = hn::ConvertTo(integers, hn::MulAdd(whole, splat(kWide), lanes));
        const Floats below = hn::GatherIndex(FloatTag(), by_row_.at(), index);
        const Floats above = hn::GatherIndex(FloatTag(), by_row_.at(kWide), index);
        const Floats slope = hn::IfThenElseZero(whole < most, above - below);
        add_to(hn::MulAdd(fraction, slope, below), score);
        Cell& cell = cell_at(row, lane);
        hn::StoreU(index, integers, cell.index.data());
        store(fraction, cell.fraction.data());
        store(slope, cell.slope.data());
        store(gate.value * gate.rest, cell.gate_slope.data());
      }
      // All counts have reached the last row, where gates no longer matter.
      first_counted_[lane / kLanes] = row + 1;
      for (; row >= 0; --row) {
        add_to(load(by_row_.at((largest_ * kWide) + lane)), head_.scores.at((row * kWide) + lane));
      }
    }
  }

  void backward(const RowBlock& row_block) const {
    float* d_by_row = d_by_row_.at();
    std::fill_n(d_by_row, (table_.rows + 1) * kWide, 0.0F);
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      Floats far = splat(0);
      Index row = 0;
      for (; row < first_counted_[lane / kLanes]; ++row) {
        far = far + load(head_.changes.at((row * kWide) + lane));
      }
      add_to(far, d_by_row + (largest_ * kWide) + lane);
      Floats d_gate = splat(0);  // a gate counts for its own key and all earlier ones
      for (; row < row_block.keys; ++row) {
        float* change = head_.changes.at((row * kWide) + lane);
        const Cell& cell = cell_at(row, lane);
        for (Index i = 0; i < kLanes; ++i) {
          const float upper = change[i] * cell.fraction[i];
          d_by_row[cell.index[i]] += change[i] - upper;
          d_by_row[cell.index[i] + kWide] += upper;
        }
        d_gate = hn::MulAdd(load(change), load(cell.slope.data()), d_gate);
        add_to(d_gate * load(cell.gate_slope.data()), change);
      }
    }
    add_by_query(table_, 0, table_.rows, d_by_row, head_.d_queries.at());
    add_by_key(d_by_row, head_[kQueryRows].at(row_block.first_query), head_.d(kCountTable), 0,
               table_.rows);
  }

 private:
  /// What the backward pass needs of a vector of scores.
  struct Cell {
    std::array<std::int32_t, kLanes> index;  // in by_row_
    std::array<float, kLanes> fraction;
    std::array<float, kLanes> slope;
    std::array<float, kLanes> gate_slope;
  };

  Cell& cell_at(Index row, Index lane) { return cells_[((row * kWide) + lane) / kLanes]; }
  const Cell& cell_at(Index row, Index lane) const {
    return cells_[((row * kWide) + lane) / kLanes];
  }

  const HeadWork& head_;
  const Packed& table_;
  Index largest_;
  Buffer by_row_;  // [R + 1, kWide]: each query's product with each row, and zeros
  Buffer d_by_row_;
  std::vector<Cell> cells_;
  std::array<Index, kWide / kLanes> first_counted_{};
};

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
