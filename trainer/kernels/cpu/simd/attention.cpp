#include "trainer/kernels/cpu/simd/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/numbers.h"
#include "trainer/kernels/cpu/simd/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "trainer/kernels/cpu/simd/attention.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "trainer/kernels/cpu/simd/product-inl.h"
#include "trainer/kernels/cpu/simd/rotary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace posweep::cpu::HWY_NAMESPACE {
namespace {

// A tile of scores has a row per key and a lane per query. So the softmax needs no sum across
// lanes, and the biases of a vector are neighbours in the table of distances.
constexpr Index kQueries = 32;
constexpr Index kKeys = 96;
constexpr Index kTileStride = kQueries + kLanes;  // zeros between rows, for add_diagonals
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A head's rows are too far apart for the hardware prefetcher.
HWY_INLINE void prefetch_row(const float* row, Index width) {
  constexpr Index kCacheLine = 16;
  for (Index i = 0; i < width; i += kCacheLine) {
    hwy::Prefetch(row + i);
  }
}

/// What both directions share: packed keys and values, and the scores of one tile.
class Tiles {
 public:
  explicit Tiles(const Head& given)
      : head(given),
        padded(round_up(head.width, kLanes)),
        first_distance(head.causal ? 0 : 1 - head.length),
        zero_distance(kQueries + kLanes - first_distance),
        table_size(head.bias == nullptr ? 0 : zero_distance + head.length + kQueries + kLanes),
        keys(head.length * padded),
        values(head.length * padded),
        queries(kQueries * padded),
        queries_by_lane(head.width * kQueries),
        scores(kKeys * kTileStride),
        bias(table_size) {
    for (Index t = 0; t < head.length; ++t) {
      const float* key = head.qkv + (((3 * t) + 1) * head.stride);
      prefetch_row(key - head.stride, head.width);  // the query
      rotate_row(head.key_rotary, t, 1, 1, head.width, key, keys.at(t * padded));
      copy_rows(key + head.stride, 0, 1, head.width, values.at(t * padded), 0);
    }
    if (head.bias != nullptr) {
      std::copy_n(head.bias, head.length - first_distance, bias.at(zero_distance + first_distance));
    }
  }

  void start_queries(Index first) {
    first_query = first;
    query_count = std::min(kQueries, head.length - first);
    for (Index q = 0; q < query_count; ++q) {
      rotate_row(head.query_rotary, first + q, 1, head.scale, head.width,
                 head.qkv + (3 * (first + q) * head.stride), queries.at(q * padded));
    }
    into_lanes(queries, queries_by_lane);
    first_key = 0;
    key_count = 0;
  }

  /// Moves to the next tile of keys that these queries see, and fills `scores` with raw products.
  bool next_keys() {
    first_key += key_count;
    key_count =
        std::min(kKeys, (head.causal ? first_query + query_count : head.length) - first_key);
    if (key_count > 0) {
      key_rows_times(keys, queries_by_lane, scores.at());
    }
    return key_count > 0;
  }

  /// [queries, padded] to [width, kQueries]. Lanes past the last query keep finite leftovers.
  void into_lanes(const Buffer& rows, const Buffer& lanes) const {
    transpose(rows.at(), padded, query_count, head.width, lanes.at(), kQueries);
  }

  /// tile [keys, kQueries] = this tile's `rows` x lanes
  void key_rows_times(const Buffer& rows, const Buffer& lanes, float* tile) const {
    multiply<false>({rows.at(first_key * padded), padded, 1, lanes.at(), kQueries, tile,
                     kTileStride, key_count, kQueries, head.width});
  }

  /// lanes [width, kQueries] += this tile's `rows`, transposed, x tile
  void add_by_query(const Buffer& rows, const float* tile, const Buffer& lanes) const {
    multiply<true>({rows.at(first_key * padded), 1, padded, tile, kTileStride, lanes.at(), kQueries,
                    head.width, kQueries, key_count});
  }

  /// this tile's `rows` += tile x query_rows
  void add_by_key(const float* tile, const Buffer& query_rows, const Buffer& rows) const {
    multiply<true>({tile, kTileStride, 1, query_rows.at(), padded, rows.at(first_key * padded),
                    padded, key_count, padded, query_count});
  }

  const Head& head;
  const Index padded;
  const Index first_distance;
  const Index zero_distance;  // index of distance 0 in `bias`, padded for edge tiles
  const Index table_size;
  Buffer keys;
  Buffer values;
  Buffer queries;
  Buffer queries_by_lane;
  Buffer scores;
  Buffer bias;
  Index first_query = 0;
  Index query_count = 0;
  Index first_key = 0;
  Index key_count = 0;
};

/// One vector of queries against the keys of a tile. A copy, so that it can live in registers.
class Column {
 public:
  HWY_INLINE Column(const Tiles& tiles, Index lane)
      : scores_(tiles.scores.at(lane)),
        distance_(tiles.first_query + lane - tiles.first_key),
        last_unmasked_(tiles.head.causal ? distance_ : kKeys),
        bias_(tiles.table_size == 0 ? nullptr : tiles.bias.at(tiles.zero_distance + distance_)),
        dropout_(tiles.head.dropout),
        indices_(hn::Iota(BitsTag(), tiles.first_query + lane) * splat_bits(DropoutMask::kRowStep) +
                 splat_bits(static_cast<std::uint32_t>(tiles.first_key))) {}

  HWY_INLINE float* row(Index key) const { return scores_ + (key * kTileStride); }

  HWY_INLINE Floats biased_and_masked(Index key) const {
    Floats score = load(row(key));
    if (bias_ != nullptr) {
      score = score + load(bias_ - key);
    }
    if (key > last_unmasked_) {
      const auto future = hn::FirstN(FloatTag(), static_cast<std::size_t>(key - distance_));
      score = hn::IfThenElse(future, splat(-kInfinity), score);
    }
    return score;
  }

  HWY_INLINE bool drops() const { return dropout_.threshold != 0; }
  HWY_INLINE Floats dropout(Index key) const {
    return dropout_factors(dropout_, indices_ + splat_bits(static_cast<std::uint32_t>(key)));
  }

 private:
  float* scores_;
  Index distance_;  // of the first lane's query from the tile's first key
  Index last_unmasked_;
  const float* bias_;
  DropoutMask dropout_;
  Bits indices_;
};

/// Scales one SIMD vector of queries in `lanes` [width, kQueries], each query by its own factor.
HWY_INLINE void scale_lanes(Floats factors, Index width, float* lanes) {
  for (Index i = 0; i < width; ++i, lanes += kQueries) {
    store(load(lanes) * factors, lanes);
  }
}

/// Turns a tile's scores into weights, e^(score - the largest so far), and rescales what the
/// earlier tiles summed to that new largest score.
void advance_softmax(const Tiles& tiles, float* peaks, float* sums, float* outputs) {
  const Index keys = tiles.key_count;
  for (Index lane = 0; lane < kQueries; lane += kLanes) {
    const Column column(tiles, lane);
    Floats peak = load(peaks + lane);
    for (Index key = 0; key < keys; ++key) {
      const Floats score = column.biased_and_masked(key);
      store(score, column.row(key));
      peak = hn::Max(peak, score);
    }
    Floats sum = splat(0);
    for (Index key = 0; key < keys; ++key) {
      const Floats weight = exp_of_negative(load(column.row(key)) - peak);
      sum = sum + weight;
      store(column.drops() ? weight * column.dropout(key) : weight, column.row(key));
    }
    const Floats shrink = exp_of_negative(load(peaks + lane) - peak);
    store(peak, peaks + lane);
    store(hn::MulAdd(load(sums + lane), shrink, sum), sums + lane);
    scale_lanes(shrink, tiles.head.width, outputs + lane);
  }
}

void forward(const Head& head) {
  Tiles tiles(head);
  const Buffer peaks(kQueries);
  const Buffer sums(kQueries);
  const Buffer outputs(head.width * kQueries);
  for (Index first = 0; first < head.length; first += kQueries) {
    tiles.start_queries(first);
    std::fill_n(peaks.at(), kQueries, std::numeric_limits<float>::lowest());
    std::fill_n(sums.at(), kQueries, 0.0F);
    std::fill_n(outputs.at(), head.width * kQueries, 0.0F);
    while (tiles.next_keys()) {
      advance_softmax(tiles, peaks.at(), sums.at(), outputs.at());
      tiles.add_by_query(tiles.values, tiles.scores.at(), outputs);
    }
    for (Index q = 0; q < tiles.query_count; ++q) {
      head.log_sums[first + q] = *peaks.at(q) + std::log(*sums.at(q));
    }
    for (Index lane = 0; lane < kQueries; lane += kLanes) {
      scale_lanes(splat(1) / load(sums.at(lane)), head.width, outputs.at(lane));
    }
    transpose(outputs.at(), kQueries, head.width, tiles.query_count,
              head.output + (first * head.stride), head.stride);
  }
}

/// Turns the tile's scores into probabilities p. `changes` holds dp on entry, and on return the
/// scores' gradient p (dp - mean), where a query's mean is the sum of p dp over all its keys.
void softmax_backward(const Tiles& tiles, const float* log_sums, const float* means,
                      float* changes) {
  const Index keys = tiles.key_count;
  for (Index lane = 0; lane < kQueries; lane += kLanes) {
    const Column column(tiles, lane);
    const Floats log_sum = load(log_sums + lane);
    const Floats mean = load(means + lane);
    for (Index key = 0; key < keys; ++key) {
      float* change = changes + (key * kTileStride) + lane;
      const Floats probability = exp_of_negative(column.biased_and_masked(key) - log_sum);
      if (column.drops()) {
        const Floats factor = column.dropout(key);
        store(probability * hn::MulSub(load(change), factor, mean), change);
        store(probability * factor, column.row(key));
      } else {
        store(probability * (load(change) - mean), change);
        store(probability, column.row(key));
      }
    }
  }
}

/// table[q - k] += tile[k][q]. Summing each diagonal first avoids stores that overlap.
void add_diagonals(const float* tile, Index keys, float* table) {
  for (Index offset = 1 - keys; offset < kQueries; offset += kLanes) {
    const auto diagonal = [&](Index key)
                              HWY_ATTR { return load(tile + (key * (kTileStride + 1)) + offset); };
    // Two sums, so that an addition need not wait for the one before.
    Floats even = load(table + offset);
    Floats odd = splat(0);
    const Index end = std::min(keys, kQueries - offset);
    Index key = std::max<Index>(0, 1 - kLanes - offset);
    for (; key + 1 < end; key += 2) {
      even = even + diagonal(key);
      odd = odd + diagonal(key + 1);
    }
    store(key < end ? even + odd + diagonal(key) : even + odd, table + offset);
  }
}

void backward(const Head& head, const HeadGradients& gradients) {
  Tiles tiles(head);
  const Index padded = tiles.padded;
  const Buffer d_keys(head.length * padded);
  const Buffer d_values(head.length * padded);
  const Buffer d_bias(tiles.table_size);
  const Buffer d_outputs(kQueries * padded);
  const Buffer d_outputs_by_lane(head.width * kQueries);
  const Buffer d_queries_by_lane(head.width * kQueries);
  const Buffer d_queries(kQueries * padded);
  const Buffer d_scores_with_margin(kLanes + (kKeys * kTileStride));
  float* d_scores = d_scores_with_margin.at(kLanes);
  const Buffer log_sums(kQueries);
  const Buffer means(kQueries);

  for (Index first = 0; first < head.length; first += kQueries) {
    tiles.start_queries(first);
    std::fill_n(log_sums.at(), kQueries, kInfinity);  // gives idle lanes a probability of 0
    for (Index q = 0; q < tiles.query_count; ++q) {
      const Index row = (first + q) * head.stride;
      Floats products = splat(0);
      for_each_vector(head.width, [&](auto part) HWY_ATTR {
        const Floats d_output = part.read(gradients.output + row);
        part.write(d_output, d_outputs.at(q * padded));
        products = hn::MulAdd(d_output, part.read(head.output + row), products);
      });
      *means.at(q) = total(products);
      *log_sums.at(q) = head.log_sums[first + q];
    }
    tiles.into_lanes(d_outputs, d_outputs_by_lane);
    std::fill_n(d_queries_by_lane.at(), head.width * kQueries, 0.0F);
    while (tiles.next_keys()) {
      tiles.key_rows_times(tiles.values, d_outputs_by_lane, d_scores);
      softmax_backward(tiles, log_sums.at(), means.at(), d_scores);
      tiles.add_by_key(tiles.scores.at(), d_outputs, d_values);
      tiles.add_by_key(d_scores, tiles.queries, d_keys);
      tiles.add_by_query(tiles.keys, d_scores, d_queries_by_lane);
      if (gradients.bias != nullptr) {
        add_diagonals(d_scores, tiles.key_count,
                      d_bias.at(tiles.zero_distance + first - tiles.first_key));
      }
    }
    transpose(d_queries_by_lane.at(), kQueries, head.width, tiles.query_count, d_queries.at(),
              padded);
    for (Index q = 0; q < tiles.query_count; ++q) {
      rotate_row(head.query_rotary, first + q, -1, head.scale, head.width, d_queries.at(q * padded),
                 gradients.qkv + (3 * (first + q) * head.stride));
    }
  }

  for (Index t = 0; t < head.length; ++t) {
    float* d_key = gradients.qkv + (((3 * t) + 1) * head.stride);
    rotate_row(head.key_rotary, t, -1, 1, head.width, d_keys.at(t * padded), d_key);
    copy_rows(d_values.at(t * padded), 0, 1, head.width, d_key + head.stride, 0);
  }
  if (gradients.bias != nullptr) {
    std::copy_n(d_bias.at(tiles.zero_distance + tiles.first_distance),
                head.length - tiles.first_distance, gradients.bias);
  }
}

}  // namespace
}  // namespace posweep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace posweep::cpu {

HWY_EXPORT(forward);
HWY_EXPORT(backward);

void attend(const Head& head) { HWY_DYNAMIC_DISPATCH(forward)(head); }

void attend_backward(const Head& head, const HeadGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(backward)(head, gradients);
}

}  // namespace posweep::cpu
#endif
