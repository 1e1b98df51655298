#pragma once

#include <cstdint>

#include "encodings/encoding.h"

namespace posweep {

/// int64 [Q + K]: every distance of a block, from the largest down, and one more to spare. Under
/// the causal mask those of hidden keys count as 0. What depends on the distance alone is computed
/// for these, and then spread over the pairs.
at::Tensor relative_positions(const AttentionBlock& block, const EncodingContext& context);
/// The same for all queries: int64 [2T].
at::Tensor relative_positions(const EncodingContext& context);

/// [..., Q, Q + K], by query and relative position, to [..., Q, K], by query and key.
/// Transformer-XL calls this the relative shift.
at::Tensor relative_shift(const at::Tensor& by_distance);

}  // namespace posweep
