#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/run/run_folder.h"

namespace posweep {

/// Why a run that stayed finite still counts as diverged; empty if it does not. It goes by the
/// training loss, since overfitting alone can make the validation loss as bad.
std::string divergence_reason(const std::vector<CurvePoint>& curve, std::int64_t vocabulary_size);

/// The mean training loss of the last tenth of the first half of `steps`. Runs of one seed have the
/// same batches, so even this noisy figure compares them well.
double halfway_loss(const std::vector<CurvePoint>& curve, std::int64_t steps);

}  // namespace posweep
