#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "trainer/kernels/cpu/simd/attention.h"

// Attention with score terms, spans and sinks. The kernel holds one row block at a time: the scores
// of 32 queries with all the keys that they see. Each term is a pass over that block, and may visit
// the keys in any order.

namespace posweep::cpu {

inline constexpr std::int64_t kRowBlockQueries = 32;
/// A table by distance has this many extra entries below its smallest distance and above its reach.
inline constexpr std::int64_t kDistanceMargin = 64;

/// The operands of one head. Below, i is a query, j a key, and q the scaled and rotated query.
/// Tables by "rising distances" are in ascending order of i - j, and those by "relative positions"
/// in descending order.
enum Part : std::uint8_t {
  kQueryRows,   // [T, D]
  kKeyRows,     // [T, D]
  kValueRows,   // [T, V]
  kOutputRows,  // [T, V]
  kBias,        // [1, rising distances]
  kByQuery,     // [2, T], high and low halves of a number; entry i is added to the score
  kByKey,       // [2, T], likewise; entry j is subtracted from the score
  kSink,        // [1, 1]
  // The vectors by distance are 0 from their reach on.
  kSecondQueries,  // [T, D]; the score gains row i . kKeyTable(i - j)
  kKeyTable,       // [relative positions, D]
  kQueryTable,     // [rising distances, D]; the score gains key j . its row
  kValueTable,     // [relative positions, V]
  kCountTable,     // [R, D]; as CountedKeys, for q
  // Reflections, in chunks of 32 tokens. The caller has already transformed each query to its
  // chunk's start, and each key to its chunk's end.
  kChunkScores,    // [chunks x 32, 32], of queries with the keys of their own chunk
  kChunkProducts,  // [chunks x D, D], which carry a query (a column) through a whole chunk
  // DistanceNetwork if there are factors, else ScoreNetwork. The first head's weights count.
  kHiddenWeight,    // [hidden, inputs + 1], with the bias last
  kOutputWeight,    // [H, hidden]
  kNetworkTable,    // [1, rising distances]
  kNetworkFactors,  // [1, T]
  kParts,
};

struct Operand {
  float* values = nullptr;  // null where the part is absent
  std::int64_t stride = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

struct RowBlockHead {
  std::array<Operand, kParts> parts;
  /// The backward pass reads the output's, and overwrites the others that are not absent.
  std::array<Operand, kParts> gradients;
  DropoutMask dropout;
};

enum class Weighting : std::uint8_t { softmax, sticks, sticks_with_current };

/// Heads of one sequence: all of them if there is a network, and otherwise one.
struct RowBlockTask {
  std::span<const RowBlockHead> heads;
  float scale = 1;
  bool causal = true;
  Weighting weighting = Weighting::softmax;
  const std::int64_t* span_starts = nullptr;  // [T]; null for no limits
  const std::int64_t* span_ends = nullptr;
  RotaryTables query_rotary;
  RotaryTables key_rotary;
};

void attend_by_row_blocks(const RowBlockTask& task);
/// Computes the scores again, and needs nothing of the forward pass.
void attend_by_row_blocks_backward(const RowBlockTask& task);

}  // namespace posweep::cpu
