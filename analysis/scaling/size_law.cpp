#include <boost/math/tools/minima.hpp>
#include <cmath>

#include "analysis/scaling/laws.h"

namespace posweep::analysis {
namespace {

constexpr double kMinExponent = 0.01;
constexpr double kMaxExponent = 2;

struct LineFit {
  double intercept = 0;
  double slope = 0;
  double squares = 0;
};

/// At a fixed exponent the law is a line in x = size^-alpha.
LineFit fit_line(const std::vector<ScalingPoint>& points, const std::vector<double>& log_sizes,
                 double alpha) {
  const auto count = static_cast<double>(points.size());
  double sum_x = 0;
  double sum_y = 0;
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double x = std::exp(-alpha * log_sizes[i]);
    const double y = points[i].loss;
    sum_x += x;
    sum_y += y;
    xx += x * x;
    xy += x * y;
    yy += y * y;
  }
  LineFit line;
  line.slope = std::max(0.0, ((count * xy) - (sum_x * sum_y)) / ((count * xx) - (sum_x * sum_x)));
  line.intercept = (sum_y - (line.slope * sum_x)) / count;
  if (line.intercept < 0) {
    line = {.slope = xy / xx};
  }
  line.squares = yy - (line.intercept * sum_y) - (line.slope * xy);
  return line;
}

}  // namespace

double ScalingLaw::loss(double params, double tokens) const {
  return e + (a * std::pow(params, -alpha)) + (b == 0 ? 0 : b * std::pow(tokens, -beta));
}

ScalingLaw fit_size_law(const std::vector<ScalingPoint>& points) {
  std::vector<double> log_sizes;
  log_sizes.reserve(points.size());
  for (const ScalingPoint& point : points) {
    log_sizes.push_back(std::log(point.params / points[0].params));
  }
  constexpr int kBits = 20;
  const double alpha = std::exp(
      boost::math::tools::brent_find_minima(
          [&](double power) { return fit_line(points, log_sizes, std::exp(power)).squares; },
          std::log(kMinExponent), std::log(kMaxExponent), kBits)
          .first);
  const LineFit line = fit_line(points, log_sizes, alpha);
  return {.e = line.intercept, .a = line.slope * std::pow(points[0].params, alpha), .alpha = alpha};
}

}  // namespace posweep::analysis
