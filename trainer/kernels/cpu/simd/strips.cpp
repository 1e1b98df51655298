#include "trainer/kernels/cpu/simd/strips.h"

#include <deque>
#include <optional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/simd/strips.cpp"
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/simd/network-inl.h"
#include "trainer/kernels/cpu/simd/reflections-inl.h"
#include "trainer/kernels/cpu/simd/relative-inl.h"
#include "trainer/kernels/cpu/simd/scans-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {
namespace {

/// Queries are scaled, and queries and keys rotated. A direction of -1 does so for their gradients.
void copy_part(const StripTask& task, Index part, float direction, const Operand& from,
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

HeadWork pack(const StripTask& task, const StripHead& given, Index strip_size, bool backward) {
  const Index lanes = given.parts[kQueryRows].columns * kWide;
  HeadWork head{.dropout = given.dropout,
                .scores = Buffer(strip_size),
                .changes = Buffer(backward ? strip_size : 0),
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

/// One head's way from products to output, and back.
class HeadPasses {
 public:
  HeadPasses(const StripTask& task, const HeadWork& head, Index strip_size)
      : task_(task),
        head_(head),
        length_(head[kQueryRows].rows),
        key_table_(head[kKeyTable], length_),
        query_table_(head[kQueryTable], length_),
        value_table_(head[kValueTable], length_),
        counter_(head, strip_size),
        reflector_(head, strip_size),
        shares_(task.weighting == Weighting::softmax ? 0 : strip_size),
        lanes_(head[kValueRows].columns * kWide) {}

  /// All but a network.
  void find_scores(const Strip& strip) {
    float* scores = head_.scores.at();
    into_lanes(strip, head_[kQueryRows], head_.queries.at());
    if (head_[kChunkProducts]) {
      reflector_.fill_scores(strip);
    } else {
      rows_times_lanes(head_[kKeyRows], strip.first_key, strip.keys, head_.queries.at(), scores);
    }
    if (head_[kBias]) {
      const float* bias = head_[kBias].at(0, strip.rising(0));
      strip.for_each([&](Index row, Index lane, Index at)
                         HWY_ATTR { add_to(load(bias - row + lane), scores + at); });
    }
    if (head_[kByKey]) {
      add_differences(strip);
    }
    if (head_[kKeyTable]) {
      key_table_.spread(strip, head_[kSecondQueries], scores);
    }
    if (head_[kQueryTable]) {
      query_table_.spread_by_key(strip, head_[kKeyRows], scores);
    }
    if (head_[kCountTable]) {
      counter_.add(strip);
    }
  }

  void find_weights(const Strip& strip) {
    hide(strip);
    if (task_.weighting == Weighting::softmax) {
      softmax(strip);
    } else {
      break_sticks(strip, head_.scores.at(), shares_.at());
    }
  }

  void find_output(const Strip& strip) const {
    drop(strip, head_.scores.at());
    std::fill_n(lanes_.at(), head_[kValueRows].columns * kWide, 0.0F);
    add_by_query(head_[kValueRows], strip.first_key, strip.keys, head_.scores.at(), lanes_.at());
    add_from_lanes(strip, lanes_.at(), head_[kOutputRows]);
    if (head_[kValueTable]) {
      value_table_.collect(strip, head_.scores.at(), &head_[kOutputRows], head_[kOutputRows],
                           nullptr);
    }
  }

  /// From the output's gradient to that of the scores.
  void weights_backward(const Strip& strip) const {
    const Packed& d_output = head_.d(kOutputRows);
    float* weights = head_.scores.at();
    float* changes = head_.changes.at();
    into_lanes(strip, d_output, lanes_.at());
    rows_times_lanes(head_[kValueRows], strip.first_key, strip.keys, lanes_.at(), changes);
    if (head_[kValueTable]) {
      value_table_.spread(strip, d_output, changes);
    }
    drop(strip, changes);
    if (task_.weighting == Weighting::softmax) {
      softmax_backward(strip);
    } else {
      break_sticks_backward(strip, weights, shares_.at(), changes);
    }
    drop(strip, weights);
    add_by_key(weights, d_output.at(strip.first_query), head_.d(kValueRows), strip.first_key,
               strip.keys);
    if (head_[kValueTable]) {
      value_table_.collect(strip, weights, nullptr, d_output, &head_.d(kValueTable));
    }
  }

  void scores_backward(const Strip& strip) const {
    const float* changes = head_.changes.at();
    std::fill_n(head_.d_queries.at(), head_[kQueryRows].columns * kWide, 0.0F);
    if (head_[kCountTable]) {
      counter_.backward(strip);
    }
    if (head_[kChunkProducts]) {
      reflector_.backward(strip);
    } else {
      add_by_query(head_[kKeyRows], strip.first_key, strip.keys, changes, head_.d_queries.at());
      add_by_key(changes, head_[kQueryRows].at(strip.first_query), head_.d(kKeyRows),
                 strip.first_key, strip.keys);
    }
    add_from_lanes(strip, head_.d_queries.at(), head_.d(kQueryRows));
    if (head_[kBias]) {
      add_by_distance(strip, changes, head_.d(kBias).at());
    }
    if (head_[kByKey]) {
      differences_backward(strip);
    }
    if (head_[kKeyTable]) {
      key_table_.collect(strip, changes, &head_.d(kSecondQueries), head_[kSecondQueries],
                         &head_.d(kKeyTable));
    }
    if (head_[kQueryTable]) {
      query_table_.collect_by_key(strip, changes, head_[kKeyRows], head_.d(kKeyRows),
                                  head_.d(kQueryTable));
    }
  }

 private:
  /// Running sums grow with the length, so they are rounded only as differences from a near one.
  void add_differences(const Strip& strip) const {
    const Packed& by_query = head_[kByQuery];
    const Packed& by_key = head_[kByKey];
    const float origin = *by_key.at(0, strip.first_query);
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      const Index query = strip.first_query + lane;
      const Floats own = load(by_query.at(0, query)) - splat(origin) + load(by_query.at(1, query));
      const float* high = by_key.at(0, strip.first_key);
      const float* low = by_key.at(1, strip.first_key);
      float* scores = head_.scores.at(lane);
      for (Index row = 0, keys = strip.keys; row < keys; ++row) {
        add_to(own - splat(high[row] - origin + low[row]), scores + (row * kWide));
      }
    }
  }

  void differences_backward(const Strip& strip) const {
    const float* changes = head_.changes.at();
    float* d_keys = head_.d(kByKey).at(0, strip.first_key);
    Floats by_query[kWide / kLanes];
    std::ranges::fill(by_query, splat(0));
    for (Index row = 0, keys = strip.keys; row < keys; ++row) {
      Floats by_key = splat(0);
      for (Index lane = 0; lane < kWide; lane += kLanes) {
        const Floats change = load(changes + (row * kWide) + lane);
        by_query[lane / kLanes] = by_query[lane / kLanes] + change;
        by_key = by_key + change;
      }
      d_keys[row] -= total(by_key);
    }
    for (Index lane = 0; lane < kWide; lane += kLanes) {
      add_to(by_query[lane / kLanes], head_.d(kByQuery).at(0, strip.first_query + lane));
    }
  }

  void hide(const Strip& strip) const {
    const auto mask = [&](Index first, Index end) HWY_ATTR {
      for (Index row = first; row < end; ++row) {
        const Floats key = splat(static_cast<float>(row));
        for (Index lane = 0; lane < kWide; lane += kLanes) {
          float* score = head_.scores.at((row * kWide) + lane);
          const auto seen =
              hn::And(key >= load(&strip.starts[lane]), key < load(&strip.ends[lane]));
          store(hn::IfThenElse(seen, load(score), splat(kHidden)), score);
        }
      }
    };
    mask(0, static_cast<Index>(strip.starts.back()));  // every query sees the rows between these
    mask(static_cast<Index>(strip.ends.front()), strip.keys);
  }

  void softmax(const Strip& strip) {
    const Floats sink = splat(head_[kSink] ? *head_[kSink].at() : kHidden);
    const Index size = strip.keys * kWide;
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
  void softmax_backward(const Strip& strip) const {
    const Index size = strip.keys * kWide;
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

  void drop(const Strip& strip, float* values) const {
    const DropoutMask mask = head_.dropout;
    if (mask.threshold != 0) {
      strip.for_each([&](Index row, Index lane, Index at) HWY_ATTR {
        const Bits indices =
            hn::Iota(BitsTag(), strip.first_query + lane) * splat_bits(DropoutMask::kRowStep) +
            splat_bits(static_cast<std::uint32_t>(strip.first_key + row));
        store(load(values + at) * dropout_factors(mask, indices), values + at);
      });
    }
  }

  const StripTask& task_;
  const HeadWork& head_;
  Index length_;
  DistanceTable key_table_;
  DistanceTable query_table_;
  DistanceTable value_table_;
  Counter counter_;
  Reflector reflector_;
  Buffer shares_;  // a strip: each key's sigmoid, where sticks are broken
  Buffer lanes_;   // [V, kWide]
  std::array<float, kWide> sink_weights_{};
};

Strip strip_at(const StripTask& task, Index first_query) {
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
  Strip strip{.first_query = first_query,
              .first_key = by_chunks ? start(0) / kWide * kWide : start(0),
              .first_distance = task.causal ? 0 : 1 - length};
  strip.keys = end(kWide - 1) - strip.first_key;
  const Index own = task.weighting == Weighting::sticks ? 1 : 0;
  for (Index lane = 0; lane < kWide; ++lane) {
    strip.starts[lane] = static_cast<float>(start(lane) - strip.first_key);
    strip.ends[lane] = static_cast<float>(end(lane) - own - strip.first_key);
  }
  return strip;
}

void run_strips(const StripTask& task, bool backward) {
  std::vector<Strip> strips;
  Index strip_size = 0;
  for (Index first = 0; first < task.heads[0].parts[kQueryRows].rows; first += kWide) {
    strips.push_back(strip_at(task, first));
    strip_size = std::max(strip_size, round_up(strips.back().keys, kWide) * kWide);
  }
  std::vector<HeadWork> heads;
  heads.reserve(task.heads.size());
  std::deque<HeadPasses> passes;
  for (const StripHead& given : task.heads) {
    passes.emplace_back(task, heads.emplace_back(pack(task, given, strip_size, backward)),
                        strip_size);
  }
  std::optional<PairNetwork> network;
  if (heads[0][kHiddenWeight]) {
    network.emplace(heads, strip_size);
  }

  for (const Strip& strip : strips) {
    for (HeadPasses& head : passes) {
      head.find_scores(strip);
    }
    if (network) {
      network->add(strip);
    }
    for (HeadPasses& head : passes) {
      head.find_weights(strip);
      backward ? head.weights_backward(strip) : head.find_output(strip);
    }
    if (network && backward) {
      network->backward(strip);
    }
    for (std::size_t head = 0; backward && head < passes.size(); ++head) {
      passes[head].scores_backward(strip);
    }
  }

  for (std::size_t head = 0; head < heads.size(); ++head) {
    for (Index part = 0; part < kParts; ++part) {
      const StripHead& given = task.heads[head];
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

HWY_EXPORT(run_strips);

void attend_by_strips(const StripTask& task) { HWY_DYNAMIC_DISPATCH(run_strips)(task, false); }

void attend_by_strips_backward(const StripTask& task) {
  HWY_DYNAMIC_DISPATCH(run_strips)(task, true);
}

}  // namespace posweep::cpu
#endif
