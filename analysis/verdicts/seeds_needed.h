#pragma once

#include <map>
#include <utility>

#include "analysis/verdicts/gap.h"

namespace posweep::analysis {

inline constexpr int kMaxSeeds = 1000;

/// Seeds in all, not further ones. 0 is unknown, and kMaxSeeds stands for that many or more.
struct SeedRange {
  int low = 0;
  int high = 0;
};

/// How many seeds would give an 80% chance to show a gap clear or within the margin, were it truly
/// as observed. The low end takes the lower quartile of the noise and no correction; the high end
/// takes the upper quartile and the strictest correction for `pairs` pairs.
class SeedPlanner {
 public:
  SeedPlanner(double margin, std::size_t pairs) : margin_(margin), pairs_(pairs) {}

  /// A gap of one seed borrows the noise of `other`: the same pair elsewhere.
  SeedRange needed(const Gap& gap, const Gap& other);

 private:
  int seeds_for(double spreads, double tail);

  double margin_;
  std::size_t pairs_;
  std::map<std::pair<int, double>, double> reach_;  // by seeds and tail, in standard deviations
};

}  // namespace posweep::analysis
