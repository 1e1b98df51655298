#pragma once

#include <algorithm>
#include <cstdint>

// The sizes of the kernels' largest temporaries, which the memory model counts too.

namespace posweep {

/// Rows of logits that exist at once. Each chunk reads the whole head and its gradient; 256 rows
/// make that a small cost.
constexpr std::int64_t logit_rows_per_chunk(std::int64_t vocabulary_size, bool gpu) {
  return std::max<std::int64_t>(256, (std::int64_t{1} << (gpu ? 27 : 23)) / vocabulary_size);
}

/// A GPU's products are several times slower unless rows start at multiples of 16 bytes, and
/// fastest with whole tiles. So there the head is padded, and the extra logits are masked.
constexpr std::int64_t logit_columns(std::int64_t vocabulary_size, bool gpu) {
  return gpu ? (vocabulary_size + 127) / 128 * 128 : vocabulary_size;
}

/// On a CPU, chunked attention holds about kScoresPerCpuBlock scores at once, to stay near the
/// cache. A GPU needs kQueriesPerGpuBlock queries for efficient products, so there the micro-batch
/// shrinks to make them fit.
constexpr std::int64_t kScoresPerCpuBlock = std::int64_t{1} << 20;
constexpr std::int64_t kQueriesPerGpuBlock = 128;
/// Queries per block when only the bias is materialised, for one of PyTorch's fused kernels.
constexpr std::int64_t kQueriesPerFusedBlock = 512;

/// On a GPU, Muon orthogonalises matrices of one shape together, up to so many values.
constexpr std::int64_t kValuesPerMuonStack = std::int64_t{1} << 25;

}  // namespace posweep
