#pragma once

#include "datasets/dataset.h"
#include "trainer/run/run_spec.h"

namespace posweep {

/// Refuses, as an InputError, an encoding that reads position ids which the dataset lacks or which
/// do not fit its table. Null stands for a corpus that is not prepared yet.
void check_position_ids(const RunSpec& spec, const Dataset* dataset);

}  // namespace posweep
