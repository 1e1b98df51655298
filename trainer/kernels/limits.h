#pragma once

#include <algorithm>
#include <cstdint>

// The sizes of the kernels' largest temporaries, which the memory model counts too.

namespace posweep {

/// Rows of logits that exist at once. Each chunk reads the whole head and its gradient; 256 rows
/// make that a small cost.
constexpr std::int64_t logit_rows_a_chunk(std::int64_t vocabulary_size, bool gpu) {
  return std::max<std::int64_t>(256, (std::int64_t{1} << (gpu ? 26 : 23)) / vocabulary_size);
}

/// Scores that attention by blocks aims to hold at once.
constexpr std::int64_t scores_a_block(bool gpu) { return std::int64_t{1} << (gpu ? 25 : 20); }

}  // namespace posweep
