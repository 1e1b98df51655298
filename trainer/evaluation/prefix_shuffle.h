#pragma once

#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// Draws a window and a target in it, the same in every run. Each draw gives three rows: the prefix
/// intact, shuffled, and shuffled except for its last token. These are subsets 0, 1 and 2.
Rows shuffled_prefixes(const Evaluation& evaluation);

/// `shuffle_loss` for the subsets `intact`, `prefix` and `prefix_keep_last`.
std::vector<Metric> shuffle_losses(const Evaluation& evaluation);

}  // namespace posweep
