// Included once for each instruction set, hence Highway's toggling guard.
#if defined(POSWEEP_NETWORK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef POSWEEP_NETWORK_INL_H
#undef POSWEEP_NETWORK_INL_H
#else
#define POSWEEP_NETWORK_INL_H
#endif

#include "trainer/kernels/cpu/simd/row_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {

/// The two-layer MLP of a DistanceNetwork or a ScoreNetwork, applied to the row blocks of all
/// heads. Each layer is a matrix product with one column per (query, key) pair. It takes kPairs
/// columns at a time, so that they stay in the L1 cache.
class PairNetwork {
 public:
  PairNetwork(std::span<const HeadWork> heads, Index row_block_size)
      : heads_(heads),
        first_(heads[0]),
        of_scores_(!first_[kNetworkFactors]),
        count_(std::ssize(heads)),
        inputs_(first_[kHiddenWeight].columns),
        units_(first_[kHiddenWeight].rows),
        row_block_size_(row_block_size),
        x_((inputs_ + 1) * kPairs),
        y_((std::max(count_, inputs_) + 1) * kPairs),
        hidden_((units_ + 3) * kPairs),
        d_hidden_((units_ + 3) * kPairs),
        kept_((of_scores_ ? count_ : 1) * row_block_size),
        d_hidden_weight_((units_ + 3) * (inputs_ + 1) * kLanes),
        d_output_weight_((units_ + 3) * (count_ + 1) * kLanes) {
    std::fill_n(x_.at((inputs_ - 1) * kPairs), kPairs, 1.0F);  // for the bias
  }

  void add(const RowBlock& row_block) const {
    for (Index head = 0; of_scores_ && head < count_; ++head) {
      std::copy_n(heads_[head].scores.at(), row_block.keys * kWide, kept(head));
    }
    const Packed& weight = first_[kOutputWeight];
    for (Index start = 0; start < row_block.keys * kWide; start += kPairs) {
      const Index pairs = find_hidden(row_block, start);
      multiply<false>({weight.at(), weight.stride, 1, hidden_.at(), kPairs, y_.at(), kPairs, count_,
                       pairs, units_});
      for (Index head = 0; head < count_; ++head) {
        for (Index at = 0; at < pairs; at += kLanes) {
          const Floats bias = of_scores_ ? load(x_.at(((count_ + head) * kPairs) + at)) : splat(0);
          add_to(load(y_.at((head * kPairs) + at)) + bias, heads_[head].scores.at(start + at));
        }
      }
    }
  }

  void backward(const RowBlock& row_block) const {
    for (Index start = 0; start < row_block.keys * kWide; start += kPairs) {
      const Index pairs = find_hidden(row_block, start);
      find_input_gradients(start, pairs);
      for (Index at = 0; at < pairs; at += kLanes) {
        if (of_scores_) {
          for (Index head = 0; head < count_; ++head) {
            float* change = heads_[head].changes.at(start + at);
            store(load(change) + load(y_.at(((count_ + head) * kPairs) + at)),
                  kept(head) + start + at);
            add_to(load(y_.at((head * kPairs) + at)), change);
          }
        } else {
          const Index query = row_block.first_query + (at % kWide);
          const Floats change = load(y_.at(at));
          store(change * load(first_[kNetworkFactors].at(0, query)), kept(0) + start + at);
          add_to(change * entry(row_block, first_, start + at),
                 first_.d(kNetworkFactors).at(0, query));
        }
      }
    }
    // `kept` now has the gradients of the tables' entries.
    for (Index head = 0; head < (of_scores_ ? count_ : 1); ++head) {
      add_by_distance(row_block, kept(head), heads_[head].d(kNetworkTable).at());
    }
    for (Index unit = 0; unit < units_; ++unit) {
      for (Index i = 0; i < inputs_; ++i) {
        *first_.d(kHiddenWeight).at(unit, i) += take(d_hidden_weight_, (unit * (inputs_ + 1)) + i);
      }
      for (Index head = 0; head < count_; ++head) {
        *first_.d(kOutputWeight).at(head, unit) +=
            take(d_output_weight_, (unit * (count_ + 1)) + head);
      }
    }
  }

 private:
  static constexpr Index kPairs = 4 * kWide;

  float* kept(Index head) const { return kept_.at(head * row_block_size_); }
  Floats leak() const { return splat(of_scores_ ? 0.01F : 0.0F); }

  static Floats entry(const RowBlock& row_block, const HeadWork& head, Index at) {
    return load(head[kNetworkTable].at(0, row_block.rising(at / kWide) + (at % kWide)));
  }

  static float take(const Buffer& sums, Index index) {
    const float sum = total(load(sums.at(index * kLanes)));
    store(splat(0), sums.at(index * kLanes));
    return sum;
  }

  /// Fills x_ and hidden_ for the pairs from `start` on, and returns their number.
  Index find_hidden(const RowBlock& row_block, Index start) const {
    const Index pairs = std::min(kPairs, (row_block.keys * kWide) - start);
    for (Index at = 0; at < pairs; at += kLanes) {
      if (!of_scores_) {
        const float* factors = first_[kNetworkFactors].at(0, row_block.first_query + (at % kWide));
        store(entry(row_block, first_, start + at) * load(factors), x_.at(at));
      }
      for (Index head = 0; of_scores_ && head < count_; ++head) {
        store(load(kept(head) + start + at), x_.at((head * kPairs) + at));
        store(entry(row_block, heads_[head], start + at), x_.at(((count_ + head) * kPairs) + at));
      }
    }
    const Packed& weight = first_[kHiddenWeight];
    float* hidden = hidden_.at();
    multiply<false>(
        {weight.at(), weight.stride, 1, x_.at(), kPairs, hidden, kPairs, units_, pairs, inputs_});
    const Floats slope = leak();
    for (Index at = 0, end = units_ * kPairs; at < end; at += kLanes) {
      const Floats value = load(hidden + at);
      store(hn::IfThenElse(value > splat(0), value, value * slope), hidden + at);
    }
    return pairs;
  }

  /// Writes the gradients of the MLP's inputs to y_, and accumulates those of its weights.
  void find_input_gradients(Index start, Index pairs) const {
    for (Index head = 0; head < count_; ++head) {
      copy_rows(heads_[head].changes.at(start), 0, 1, pairs, y_.at(head * kPairs), 0);
    }
    add_inner_products(hidden_, y_, count_, pairs, d_output_weight_);
    const Packed& output = first_[kOutputWeight];
    const float* hidden = hidden_.at();
    float* d_hidden = d_hidden_.at();
    multiply<false>(
        {output.at(), 1, output.stride, y_.at(), kPairs, d_hidden, kPairs, units_, pairs, count_});
    const Floats slope = leak();
    for (Index at = 0, end = units_ * kPairs; at < end; at += kLanes) {
      const Floats change = load(d_hidden + at);
      store(hn::IfThenElse(load(hidden + at) > splat(0), change, change * slope), d_hidden + at);
    }
    add_inner_products(d_hidden_, x_, inputs_, pairs, d_hidden_weight_);
    const Packed& weight = first_[kHiddenWeight];
    multiply<false>({weight.at(), 1, weight.stride, d_hidden, kPairs, y_.at(), kPairs, inputs_ - 1,
                     pairs, units_});
  }

  /// sums [units, rows + 1, kLanes] += row of `by_unit` . row of `other`, lane by lane. The loop
  /// takes four units and two rows at a time, so all three buffers are padded with extra rows.
  void add_inner_products(const Buffer& by_unit, const Buffer& other, Index rows, Index pairs,
                          const Buffer& sums) const {
    for (Index unit = 0; unit < units_; unit += 4) {
      for (Index row = 0; row < rows; row += 2) {
        const float* a = by_unit.at(unit * kPairs);
        const float* b = other.at(row * kPairs);
        float* to = sums.at(((unit * (rows + 1)) + row) * kLanes);
        Floats sum[8];
        HWY_UNROLL(8)
        for (Floats& one : sum) {
          one = splat(0);
        }
        for (Index at = 0; at < pairs; at += kLanes) {
          HWY_UNROLL(8)
          for (Index i = 0; i < 8; ++i) {
            sum[i] = hn::MulAdd(load(a + (i / 2 * kPairs) + at), load(b + (i % 2 * kPairs) + at),
                                sum[i]);
          }
        }
        HWY_UNROLL(8)
        for (Index i = 0; i < 8; ++i) {
          add_to(sum[i], to + (((i / 2 * (rows + 1)) + (i % 2)) * kLanes));
        }
      }
    }
  }

  std::span<const HeadWork> heads_;
  const HeadWork& first_;
  bool of_scores_;
  Index count_;   // heads
  Index inputs_;  // with the bias's 1
  Index units_;
  Index row_block_size_;
  Buffer x_;
  Buffer y_;
  Buffer hidden_;
  Buffer d_hidden_;
  Buffer kept_;  // row blocks: the scores before the network
  Buffer d_hidden_weight_;
  Buffer d_output_weight_;
};

}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
