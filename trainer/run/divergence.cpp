#include "trainer/run/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace posweep {

std::string divergence_reason(const std::vector<CurvePoint>& curve, std::int64_t vocabulary_size) {
  std::vector<double> losses;
  for (const CurvePoint& point : curve) {
    if (point.split == "train") {
      losses.push_back(point.loss);
    }
  }
  if (losses.empty()) {
    return "";
  }
  const double untrained = std::max(losses.front(), std::log(static_cast<double>(vocabulary_size)));
  const double lately = *std::min_element(
      losses.end() - std::min<std::ptrdiff_t>(5, std::ssize(losses)), losses.end());
  return lately > 1.1 * untrained
             ? fmt::format("the training loss ended at {:.3g}, worse than the untrained {:.3g}",
                           lately, untrained)
             : "";
}

double halfway_loss(const std::vector<CurvePoint>& curve, std::int64_t steps) {
  double sum = 0;
  int count = 0;
  for (const CurvePoint& point : curve) {
    if (point.split == "train" && point.step <= steps / 2 && point.step >= steps * 9 / 20) {
      sum += point.loss;
      ++count;
    }
  }
  return sum / count;
}

}  // namespace posweep
