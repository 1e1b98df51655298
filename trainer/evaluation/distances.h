#pragma once

#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// Rows whose subset is a distance, each the mean over the layers, and on one rank alone:
/// `attention`, the mean probability of a key at about that distance over all heads, on the first
/// 512 tokens or one window; and `bias_H`, what head H adds to its score, less that at distance 0.
std::vector<Metric> distance_profiles(const Evaluation& evaluation);

}  // namespace posweep
