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
/// and for each of its subsets. For windows that the encoding cannot take, one loss of
/// kNotApplicable.
std::vector<Metric> perplexity_metrics(const Evaluation& evaluation);

/// `position_loss`: the loss in equal parts of windows that do not overlap, each part named by its
/// first position.
std::vector<Metric> position_losses(const Evaluation& evaluation);

}  // namespace posweep
