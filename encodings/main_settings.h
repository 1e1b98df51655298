#pragma once

#include <optional>
#include <vector>

#include "encodings/table.h"

// Main settings that several encodings have in common.

namespace posweep {

/// `base`, of a rotation's wavelengths.
double read_rotary_base(const EncodingSetup& setup);

/// `lr_scale`, which multiplies the learning rate of the parameters that have been declared so far.
/// Small tables and networks often cannot move far enough at the model's own rate.
void read_lr_scale(const EncodingSetup& setup);

/// `min_slope` and `max_slope`, as a slope for each head, steepest first. Each head takes the
/// middle of an equal share of that range on a logarithmic scale, so the number of heads changes
/// only how finely it is covered. Empty if neither is given.
std::optional<std::vector<double>> read_slope_range(const EncodingSetup& setup);

}  // namespace posweep
