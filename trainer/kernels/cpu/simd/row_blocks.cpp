#include "trainer/kernels/cpu/simd/row_blocks.h"

#include <deque>
#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/simd/row_blocks.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/simd/network-inl.h"
#include "trainer/kernels/cpu/simd/reflections-inl.h"
#include "trainer/kernels/cpu/simd/relative-inl.h"
#include "trainer/kernels/cpu/simd/scans-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {
namespace {

/// Copies one operand. Queries are also scaled, and queries and keys are rotated. A direction of -1
/// applies the transposed rotation, for gradients.
void copy_part(const RowBlockTask& task, Index part, float direction, const Operand& from,
               const Operand& to) {
  if (part != kQueryRows && part != kKeyRows) {
    copy_rows(from.values, from.stride, from.rows, from.columns, to.values, to.stride);
    return;
  }
  for (Index row = 0; row < from.rows; ++row) {
    rotate_row(part == kQueryRows ? task.query_rotary : task.key_rotary, row, direction,
               part == kQueryRows ? task.scale : 1, from.columns, from.values + (row * from.stride),
               to.values + (row * to.stride));
  }
}

Operand operand_of(const Packed& x) { return {x.at(), x.stride, x.rows, x.columns}; }

Packed packed_like(const Operand& given, Index part) {
  const bool by_token = part <= kOutputRows || part == kSecondQueries;
  return {given.rows, given.columns, by_token ? round_up(given.columns, kLanes) : 1};
}

HeadWork pack(const RowBlockTask& task, const RowBlockHead& given, Index row_block_size,
              bool backward) {
  const Index lanes = given.parts[kQueryRows].columns * kWide;
  HeadWork head{.dropout = given.dropout,
                .scores = Buffer(row_block_size),
                .changes = Buffer(backward ? row_block_size : 0),
                .queries = Buffer(lanes),
                .d_queries = Buffer(lanes)};
  for (Index part = 0; part < kParts; ++part) {
    head.parts.push_back(packed_like(given.parts[part], part));
    head.gradients.push_back(packed_like(backward ? given.parts[part] : Operand(), part));
    if (part != kOutputRows) {
      copy_part(task, part, 1, given.parts[part], operand_of(head.parts[part]));
    } else if (backward) {
      copy_part(task, part, 1, given.gradients[part], operand_of(head.gradients[part]));
    }
  }
  return head;
}

/// The forward and backward passes of one head, a row block at a time.
class HeadPasses {
 public:
  HeadPasses(const RowBlockTask& task, const HeadWork& head, Index row_block_size)
      : task_(task),
        head_(head),
        length_(head[kQueryRows].rows),
        key_table_(head[kKeyTable], length_),
        query_table_(head[kQueryTable], length_),
        value_table_(head[kValueTable], length_),
        counter_(head, row_block_size),
        reflector_(head, row_block_size),
        shares_(task.weighting == Weighting::softmax ? 0 : row_block_size),
        lanes_(head[kValueRows].columns * kWide) {}

  /// Computes the scores with every term except the MLP, which PairNetwork adds for all heads.
  void find_scores(const RowBlock& row_block) {
    float* scores = head_.scores.at();
    into_lanes(row_block, head_[kQueryRows], head_.queries.at());
    if (head_[kChunkProducts]) {
      reflector_.fill_scores(row_block);
    } else {
      rows_times_lanes(head_[kKeyRows], row_block.first_key, row_block.keys, head_.queries.at(),
                       scores);
    }
    if (head_[kBias]) {
      const float* bias = head_[kBias].at(0, row_block.rising(0));
      row_block.for_each([&](Index row, Index lane, Index at)
                             HWY_ATTR { add_to(load(bias - row + lane), scores + at); });
    }
    if (head_[kByKey]) {
      add_differences(row_block);
    }
    if (head_[kKeyTable]) {
      key_table_.relative_shift(row_block, head_[kSecondQueries], scores);
    }
    if (head_[kQueryTable]) {
      query_table_.relative_shift_by_key(row_block, head_[kKeyRows], scores);
    }
    if (head_[kCountTable]) {
      counter_.add(row_block);
    }
  }

  void find_weights(const RowBlock& row_block) {
    hide(row_block);
    if (task_.weighting == Weighting::softmax) {
      softmax(row_block);
    } else {
      break_sticks(row_block, head_.scores.at(), shares_.at());
    }
  }

  void find_output(const RowBlock& row_block) const {
    drop(row_block, head_.scores.at());
    std::fill_n(lanes_.at(), head_[kValueRows].columns * kWide, 0.0F);
    add_by_query(head_[kValueRows], row_block.first_key, row_block.keys, head_.scores.at(),
                 lanes_.at());
    add_from_lanes(row_block, lanes_.at(), head_[kOutputRows]);
    if (head_[kValueTable]) {
      value_table_.collect(row_block, head_.scores.at(), &head_[kOutputRows], head_[kOutputRows],
                           nullptr);
    }
  }

  /// From the output's gradient to that of the scores.
  void weights_backward(const RowBlock& row_block) const {
    const Packed& d_output = head_.d(kOutputRows);
    float* weights = head_.scores.at();
    float* changes = head_.changes.at();
    into_lanes(row_block, d_output, lanes_.at());
    rows_times_lanes(head_[kValueRows], row_block.first_key, row_block.keys, lanes_.at(), changes);
    if (head_[kValueTable]) {
      value_table_.relative_shift(row_block, d_output, changes);
    }
    drop(row_block, changes);
    if (task_.weighting == Weighting::softmax) {
      softmax_backward(row_block);
    } else {
      break_sticks_backward(row_block, weights, shares_.at(), changes);
    }
    drop(row_block, weights);
    add_by_key(weights, d_output.at(row_block.first_query), head_.d(kValueRows),
               row_block.first_key, row_block.keys);
    if (head_[kValueTable]) {
      value_table_.collect(row_block, weights, nullptr, d_output, &head_.d(kValueTable));
    }
  }

  void scores_backward(const RowBlock& row_block) const {
    const float* changes = head_.changes.at();
    std::fill_n(head_.d_queries.at(), head_[kQueryRows].columns * kWide, 0.0F);
    if (head_[kCountTable]) {
      counter_.backward(row_block);
    }
    if (head_[kChunkProducts]) {
      reflector_.backward(row_block);
    } else {
      add_by_query(head_[kKeyRows], row_block.first_key, row_block.keys, changes,
                   head_.d_queries.at());
      add_by_key(changes, head_[kQueryRows].at(row_block.first_query), head_.d(kKeyRows),
                 row_block.first_key, row_block.keys);
    }
    add_from_lanes(row_block, head_.d_queries.at(), head_.d(kQueryRows));
    if (head_[kBias]) {
      add_by_distance(row_block, changes, head_.d(kBias).at());
    }
    if (head_[kByKey]) {
      differences_backward(row_block);
    }
    if (head_[kKeyTable]) {
      key_table_.collect(row_block, changes, &head_.d(kSecondQueries), head_[kSecondQueries],
                         &head_.d(kKeyTable));
    }
    if (head_[kQueryTable]) {
      query_table_.collect_by_key(row_block, changes, head_[kKeyRows], head_.d(kKeyRows),
                                  head_.d(kQueryTable));
    }
  }

 private:
  /// score[i, j] += by_query[i] - by_key[j]. These running sums grow with the length, so a nearby
  /// one, `origin`, is subtracted first to keep float32 precision.
  void add_differences(const RowBlock& row_block) const {
    const Packed& by_query = head_[kByQuery];
    const Packed& by_key = head_[kByKey];
    const float origin = *by_key.at(0, row_block.first_query);
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      const Index query = row_block.first_query + lane;
      const Floats own = load(by_query.at(0, query)) - splat(origin) + load(by_query.at(1, query));
      const float* high = by_key.at(0, row_block.first_key);
      const float* low = by_key.at(1, row_block.first_key);
      float* scores = head_.scores.at(lane);
      for (Index row = 0, keys = row_block.keys; row < keys; ++row) {
        add_to(own - splat(high[row] - origin + low[row]), scores + (row * kWide));
      }
    }
  }

  void differences_backward(const RowBlock& row_block) const {
    const float* changes = head_.changes.at();
    float* d_keys = head_.d(kByKey).at(0, row_block.first_key);
    Floats by_query[kWide / kLanes];
    std::ranges::fill(by_query, splat(0));
    for (Index row = 0, keys = row_block.keys; row < keys; ++row) {
      Floats by_key = splat(0);
      for (Index lane = 0; lane < kWide; lane += kLanes) {
        const Floats change = load(changes + (row * kWide) + lane);
        by_query[lane / kLanes] = by_query[lane / kLanes] + change;
        by_key = by_key + change;
      }
      d_keys[row] -= total(by_key);
    }
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      add_to(by_query[lane / kLanes], head_.d(kByQuery).at(0, row_block.first_query + lane));
    }
  }

  /// Sets the scores of keys outside each query's span to -inf.
  void hide(const RowBlock& row_block) const {
    const auto mask = [&](Index first, Index end) HWY_ATTR {
      for (Index row = first; row < end; ++row) {
        const Floats key = splat(static_cast<float>(row));
        for (Index lane = 0; lane < kWide; lane += kLanes) {
          float* score = head_.scores.at((row * kWide) + lane);
          const auto seen =
              hn::And(key >= load(&row_block.starts[lane]), key < load(&row_block.ends[lane]));
          store(hn::IfThenElse(seen, load(score), splat(kHidden)), score);
        }
      }
    };
    mask(0,
         static_cast<Index>(row_block.starts.back()));  // every query sees the rows between these
    mask(static_cast<Index>(row_block.ends.front()), row_block.keys);
  }

  void softmax(const RowBlock& row_block) {
    const Floats sink = splat(head_[kSink] ? *head_[kSink].at() : kHidden);
    const Index size = row_block.keys * kWide;
    float* scores = head_.scores.at();
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      Floats peak = sink;
      for (Index at = lane; at < size; at += kWide) {
        peak = hn::Max(peak, load(scores + at));
      }
      const Floats sunk = exp_of_negative(sink - peak);
      Floats sum = sunk;
      for (Index at = lane; at < size; at += kWide) {
        const Floats weight = exp_of_negative(load(scores + at) - peak);
        sum = sum + weight;
        store(weight, scores + at);
      }
      const Floats share = splat(1) / sum;
      for (Index at = lane; at < size; at += kWide) {
        store(load(scores + at) * share, scores + at);
      }
      store(sunk * share, &sink_weights_[lane]);
    }
  }

  /// ds = w (dw - the query's mean dw)
  void softmax_backward(const RowBlock& row_block) const {
    const Index size = row_block.keys * kWide;
    const float* weights = head_.scores.at();
    float* changes = head_.changes.at();
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      Floats mean = splat(0);
      for (Index at = lane; at < size; at += kWide) {
        mean = hn::MulAdd(load(weights + at), load(changes + at), mean);
      }
      for (Index at = lane; at < size; at += kWide) {
        store(load(weights + at) * (load(changes + at) - mean), changes + at);
      }
      if (head_[kSink]) {
        *head_.d(kSink).at() -= total(load(&sink_weights_[lane]) * mean);
      }
    }
  }

  void drop(const RowBlock& row_block, float* values) const {
    const DropoutMask mask = head_.dropout;
    if (mask.threshold != 0) {
      row_block.for_each([&](Index row, Index lane, Index at) HWY_ATTR {
        const Bits indices =
            hn::Iota(BitsTag(), row_block.first_query + lane) * splat_bits(DropoutMask::kRowStep) +
            splat_bits(static_cast<std::uint32_t>(row_block.first_key + row));
        store(load(values + at) * dropout_factors(mask, indices), values + at);
      });
    }
  }

  const RowBlockTask& task_;
  const HeadWork& head_;
  Index length_;
  DistanceTable key_table_;
  DistanceTable query_table_;
  DistanceTable value_table_;
  Counter counter_;
  Reflector reflector_;
  Buffer shares_;  // [keys, kWide]: each score's sigmoid, for stick-breaking
  Buffer lanes_;   // [V, kWide]
  std::array<float, kWide> sink_weights_{};
};

/// The key ranges of the kWide queries from `first_query` on.
RowBlock row_block_at(const RowBlockTask& task, Index first_query) {
  const Index length = task.heads[0].parts[kQueryRows].rows;
  const auto query = [&](Index lane) { return std::min(first_query + lane, length - 1); };
  const auto start = [&](Index lane) {
    return task.span_starts == nullptr ? 0 : task.span_starts[query(lane)];
  };
  const auto end = [&](Index lane) {
    if (task.causal) {
      return query(lane) + 1;
    }
    return task.span_ends == nullptr ? length : task.span_ends[query(lane)];
  };
  const bool by_chunks = task.heads[0].parts[kChunkProducts].values != nullptr;
  RowBlock row_block{.first_query = first_query,
                     .first_key = by_chunks ? start(0) / kWide * kWide : start(0),
                     .first_distance = task.causal ? 0 : 1 - length};
  row_block.keys = end(kWide - 1) - row_block.first_key;
  const Index own = task.weighting == Weighting::sticks ? 1 : 0;
  for (Index lane = 0; lane < kWide; ++lane) {
    row_block.starts[lane] = static_cast<float>(start(lane) - row_block.first_key);
    row_block.ends[lane] = static_cast<float>(end(lane) - own - row_block.first_key);
  }
  return row_block;
}

void run_row_blocks(const RowBlockTask& task, bool backward) {
  std::vector<RowBlock> row_blocks;
  Index row_block_size = 0;
  for (Index first = 0; first < task.heads[0].parts[kQueryRows].rows; first += kWide) {
    row_blocks.push_back(row_block_at(task, first));
    row_block_size = std::max(row_block_size, round_up(row_blocks.back().keys, kWide) * kWide);
  }
  std::vector<HeadWork> heads;
  heads.reserve(task.heads.size());
  std::deque<HeadPasses> passes;
  for (const RowBlockHead& given : task.heads) {
    passes.emplace_back(task, heads.emplace_back(pack(task, given, row_block_size, backward)),
                        row_block_size);
  }
  std::optional<PairNetwork> network;
  if (heads[0][kHiddenWeight]) {
    network.emplace(heads, row_block_size);
  }

  for (const RowBlock& row_block : row_blocks) {
    for (HeadPasses& head : passes) {
      head.find_scores(row_block);
    }
    if (network) {
      network->add(row_block);
    }
    for (HeadPasses& head : passes) {
      head.find_weights(row_block);
      backward ? head.weights_backward(row_block) : head.find_output(row_block);
    }
    if (network && backward) {
      network->backward(row_block);
    }
    for (std::size_t head = 0; backward && head < passes.size(); ++head) {
      passes[head].scores_backward(row_block);
    }
  }

  for (std::size_t head = 0; head < heads.size(); ++head) {
    for (Index part = 0; part < kParts; ++part) {
      const RowBlockHead& given = task.heads[head];
      if (part == kOutputRows && !backward) {
        copy_part(task, part, 1, operand_of(heads[head].parts[part]), given.parts[part]);
      } else if (part != kOutputRows && given.gradients[part].values != nullptr) {
        copy_part(task, part, -1, operand_of(heads[head].gradients[part]), given.gradients[part]);
      }
    }
  }
}

}  // namespace
}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace posweep::cpu {

HWY_EXPORT(run_row_blocks);

void attend_by_row_blocks(const RowBlockTask& task) {
  HWY_DYNAMIC_DISPATCH(run_row_blocks)(task, false);
}

void attend_by_row_blocks_backward(const RowBlockTask& task) {
  HWY_DYNAMIC_DISPATCH(run_row_blocks)(task, true);
}

}  // namespace posweep::cpu
#endif
