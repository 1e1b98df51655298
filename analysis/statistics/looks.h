#pragma once

#include <vector>

// A sweep that adds seeds while a pair is open tests that pair several times. The looks share
// kAlpha (Bonferroni), so a p-value divided by its look's share is valid under any rule for
// stopping.

namespace posweep::analysis {

/// The numbers of seeds at which to look: 3, 5, 8, 12, 16.
std::vector<int> looks_between(int fewest, int most);

/// The last look has half, since it decides the closest pairs. 1 without looks.
double share_of_alpha(const std::vector<int>& looks, int seeds);

}  // namespace posweep::analysis
