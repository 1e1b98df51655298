#pragma once

#include <vector>

// A sweep that adds seeds while a pair is undecided tests that pair several times. These interim
// analyses divide kAlpha among them (Bonferroni). So a p-value divided by the share of its analysis
// is valid under any stopping rule.

namespace posweep::analysis {

/// The numbers of seeds at which to test. Each is about 1.5 times the last: 3, 5, 8, 12, 16.
std::vector<int> interims_between(int fewest, int most);

/// The final analysis gets half of kAlpha, since it decides the closest pairs, and the earlier ones
/// split the rest. The share is 1 with a single analysis, or with fewer seeds than the first has:
/// where seeds are added only to confirm a reversal, the first three are a test of their own.
double share_of_alpha(const std::vector<int>& interims, int seeds);

}  // namespace posweep::analysis
