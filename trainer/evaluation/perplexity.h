#pragma once

#include <string>
#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// Such as "windows=disjoint tokens=all". Losses under different protocols cannot be compared.
/// The window's length is recorded beside it.
std::string protocol_of(const TrainOptions& train, const Dataset& dataset, Split split,
                        const WindowPlan& plan);

/// The loss first, then perplexities, bits per byte and the count of scored tokens, for the split
/// and for each of its subsets. For windows that the encoding cannot take, or that are longer than
/// those of training to no effect, one loss of kNotApplicable.
std::vector<Metric> perplexity_metrics(const Evaluation& evaluation);

/// Under `eval.stride: auto` with longer windows: the same at the training length, on their
/// targets.
std::vector<Metric> extrapolation_baseline(const Evaluation& evaluation);

/// `position_loss`: the loss in equal parts of windows that do not overlap, each part named by its
/// first position.
std::vector<Metric> position_losses(const Evaluation& evaluation);

}  // namespace posweep
