#pragma once

#include <cstdint>

#include "trainer/evaluation/evaluation.h"

// A window longer than those of training tests extrapolation only at the targets that use it: those
// with more tokens before them, in their own document, than the training length.

namespace posweep {

/// The most tokens that any target sees in these windows, under the run's mask.
std::int64_t longest_context(const Evaluation& evaluation, const WindowPlan& plan);

/// How windows of the evaluation's length slide under `eval.stride: auto`.
WindowPlan sliding_windows(const Evaluation& evaluation);

/// Those windows, with only the targets that test extrapolation. At the training length they have
/// the same targets, as the figure to compare the longer windows with.
Rows long_context_rows(const Evaluation& evaluation);

}  // namespace posweep
