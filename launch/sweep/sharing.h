#pragma once

#include <vector>

#include "launch/sweep/sweep.h"

// Links the cells of a sweep that can share some or all of their training.

namespace posweep {

/// `cells` differ only in their budgets. Under wsd, each goes on from the next shorter one.
void share_trunk(std::vector<std::size_t> cells, Sweep& sweep);

/// Rivals that differ only in how their encoding is evaluated, such as RoPE's scalings, are
/// trained once. The later ones copy the weights of the first.
void share_weights(Sweep& sweep);

}  // namespace posweep
