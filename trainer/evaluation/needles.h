#pragma once

#include <vector>

#include "trainer/evaluation/evaluation.h"

// A needle is a key and its value. It replaces part of a window of held-out text, and the window
// ends with the key, so that the model should go on with the value. No seed or setting of a run
// changes the needles.

namespace posweep {

/// The shortest window that has room for a needle, its question and some text.
std::int64_t shortest_needle_window(const Dataset& dataset);

/// The tests at a `depth` from 0, the window's start, to 1, just before the question. Unless it is
/// `present`, a needle with another key and value takes the needle's place.
Rows needle_rows(const Evaluation& evaluation, double depth, bool present);

/// For the mean over the depths and for each of them: `needle_accuracy`, the share of values that
/// are wholly right, and `needle_loss`, a value's loss per token with the needle minus that
/// without.
std::vector<Metric> needle_metrics(const Evaluation& evaluation);

}  // namespace posweep
