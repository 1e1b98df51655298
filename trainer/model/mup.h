#pragma once

#include "encodings/parameters.h"
#include "trainer/model/options.h"

namespace posweep {

/// Gives each parameter its first values and its UpdateScales under muP, with CompleteP's rules for
/// depth.
void apply_mup(const ParameterList& parameters, const ModelOptions& model, const MupBase& base);

}  // namespace posweep
