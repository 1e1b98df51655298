#pragma once

#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// Metrics by query-key distance (stored as `subset`), averaged over layers and computed on one
/// rank. `attention` is the mean probability of a key at about that distance, over all heads, on
/// the first 512 tokens or one window. `bias_H` is head H's score bias minus its bias at distance
/// 0.
std::vector<Metric> distance_profiles(const Evaluation& evaluation);

}  // namespace posweep
