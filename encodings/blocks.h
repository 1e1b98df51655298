#pragma once

#include <cstdint>

#include "encodings/encoding.h"

namespace posweep {

/// int64 [Q + K]: every query-minus-key distance in a block, in descending order, plus one unused
/// entry. Under the causal mask, negative distances become 0. Compute a function of distance on
/// these, then expand it to all (query, key) pairs with relative_shift().
at::Tensor relative_positions(const AttentionBlock& block, const EncodingContext& context);
/// The same for all queries: int64 [2T].
at::Tensor relative_positions(const EncodingContext& context);

/// [..., Q, Q + K], by query and relative position, to [..., Q, K], by query and key.
/// Transformer-XL calls this the relative shift.
at::Tensor relative_shift(const at::Tensor& by_distance);

}  // namespace posweep
