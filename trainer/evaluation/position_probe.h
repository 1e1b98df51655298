#pragma once

#include <vector>

#include "trainer/evaluation/evaluation.h"

namespace posweep {

/// The probe of Haviv et al. (2022): for the output of each layer of the frozen model (0 is the
/// embeddings), a small network learns on the training split to name a token's position.
///
/// Gives its mean absolute error by layer as `probe_error`, the same for the model's first weights
/// as `probe_error_untrained`, and that of uniform guessing as `probe_error_chance`.
std::vector<Metric> probe_errors(const Evaluation& evaluation);

}  // namespace posweep
