#pragma once

#include <map>
#include <utility>

#include "analysis/verdicts/gap.h"

namespace posweep::analysis {

inline constexpr int kMaxSeeds = 1000;

/// These count all seeds, not only further ones. 0 means unknown, and kMaxSeeds means that many or
/// more.
struct SeedRange {
  int low = 0;
  int high = 0;
};

/// A power analysis: how many seeds give an 80% chance of showing a gap to be clear or within the
/// margin, if it is truly as observed. The low estimate takes the lower quartile of the noise and
/// no correction. The high one takes the upper quartile and the strictest correction for `pairs`
/// pairs.
class SeedPlanner {
 public:
  SeedPlanner(double margin, std::size_t pairs) : margin_(margin), pairs_(pairs) {}

  /// A gap of one seed has no estimate of its noise, and takes that of `other`: the same pair at
  /// the other level.
  SeedRange needed(const Gap& gap, const Gap& other);

 private:
  int seeds_for(double std_devs, double tail);

  double margin_;
  std::size_t pairs_;
  /// A cache of the smallest detectable gap in standard deviations, by seeds and tail probability.
  std::map<std::pair<int, double>, double> reach_;
};

}  // namespace posweep::analysis
