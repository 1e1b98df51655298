#include "analysis/statistics/interims.h"

#include <algorithm>

namespace posweep::analysis {

std::vector<int> interims_between(int fewest, int most) {
  std::vector interims = {fewest};
  while (interims.back() < most) {
    interims.push_back(std::min(most, ((3 * interims.back()) + 1) / 2));
  }
  return interims;
}

double share_of_alpha(const std::vector<int>& interims, int seeds) {
  if (interims.size() < 2 || seeds < interims[0]) {
    return 1;
  }
  return seeds >= interims.back() ? 0.5 : 0.5 / static_cast<double>(interims.size() - 1);
}

}  // namespace posweep::analysis
