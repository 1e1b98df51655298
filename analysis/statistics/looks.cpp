#include "analysis/statistics/looks.h"

#include <algorithm>

namespace posweep::analysis {

std::vector<int> looks_between(int fewest, int most) {
  std::vector looks = {fewest};
  while (looks.back() < most) {
    looks.push_back(std::min(most, ((3 * looks.back()) + 1) / 2));
  }
  return looks;
}

double share_of_alpha(const std::vector<int>& looks, int seeds) {
  if (looks.size() < 2) {
    return 1;
  }
  return seeds >= looks.back() ? 0.5 : 0.5 / static_cast<double>(looks.size() - 1);
}

}  // namespace posweep::analysis
