#pragma once

#include <string>
#include <vector>

#include "trainer/evaluation/score.h"
#include "trainer/run_folder.h"

namespace posweep {

/// Such as "windows=disjoint tokens=all". Losses under different protocols cannot be compared.
/// The window's length is recorded beside it.
std::string protocol_of(const WindowPlan& plan);

/// The plan that `eval` asks for, at a window length.
WindowPlan final_plan(const EvalOptions& eval, std::int64_t length);

/// The loss first, then perplexities, bits a byte and the count of scored tokens, for the split and
/// for each of its subsets. For windows that the encoding cannot take, one loss of NaN.
std::vector<Metric> perplexity_metrics(const Replicas& replicas, const Dataset& dataset,
                                       Split split, const WindowPlan& plan, Team team);

/// All that a run's `eval` asks for at its end. The first row is the validation loss.
std::vector<Metric> final_metrics(const Replicas& replicas, const Dataset& dataset, Team team);

}  // namespace posweep
