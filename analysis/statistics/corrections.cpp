#include "analysis/statistics/corrections.h"

#include <algorithm>
#include <cmath>

namespace posweep::analysis {

std::vector<double> adjusted(std::vector<double> p_values, Correction correction) {
  std::vector<double*> sorted;
  for (double& p : p_values) {
    if (!std::isnan(p)) {
      sorted.push_back(&p);
    }
  }
  std::ranges::sort(sorted, {}, [](const double* p) { return *p; });
  const auto tests = static_cast<double>(sorted.size());
  if (correction == Correction::holm) {
    double highest = 0;
    for (std::size_t i = 0; i < sorted.size(); ++i) {
      highest = std::clamp(*sorted[i] * (tests - static_cast<double>(i)), highest, 1.0);
      *sorted[i] = highest;
    }
  } else {
    double lowest = 1;
    for (std::size_t rank = sorted.size(); rank > 0; --rank) {
      lowest = std::min(lowest, *sorted[rank - 1] * tests / static_cast<double>(rank));
      *sorted[rank - 1] = lowest;
    }
  }
  return p_values;
}

}  // namespace posweep::analysis
