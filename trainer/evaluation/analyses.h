#pragma once

#include <string>
#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// The rows of each analysis that the options switch on.
std::vector<Metric> analysis_metrics(const Evaluation& evaluation);

struct FinalEvaluation {
  std::vector<Metric> metrics;    // the first is the validation loss
  std::string sample;             // on rank 0 only
  std::vector<Metric> distances;  // likewise
};

/// All that a run's `eval` asks for at its end.
FinalEvaluation evaluate_run(const Evaluation& evaluation);

/// Refuses, as an InputError, an objective or an analysis that this data cannot serve.
void check_analyses(const StepSpec& spec, const EvalOptions& eval, const Dataset& dataset);

}  // namespace posweep
