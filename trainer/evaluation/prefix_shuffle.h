#pragma once

#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// Three rows for each draw of a window and a target in it, all runs drawing the same: the prefix
/// as it is, permuted, and permuted but for its last token. These are subsets 0, 1 and 2.
Rows shuffled_prefixes(const Evaluation& evaluation);

/// `shuffle_loss` for the subsets `intact`, `prefix` and `prefix_keep_last`.
std::vector<Metric> shuffle_losses(const Evaluation& evaluation);

}  // namespace posweep
