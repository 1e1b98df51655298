#pragma once

#include <vector>

#include "encodings/encoding.h"

// What each ScoreTerm means, in ordinary operations on a block of queries. A kernel that takes a
// term must agree with these.

namespace posweep {

/// `scores` is [B, H, Q, K].
at::Tensor add_to_scores(const ScoreTerm& term, const at::Tensor& scores,
                         const AttentionBlock& block);

/// `output` [B, H, Q, D] is `probabilities` [B, H, Q, K] times the values.
at::Tensor add_to_output(const ScoreTerm& term, const at::Tensor& output,
                         const at::Tensor& probabilities, const AttentionBlock& block);

/// Those of all the terms that may need a gradient. Some may be undefined.
std::vector<at::Tensor*> tensors_of(std::vector<ScoreTerm>& terms);

}  // namespace posweep
