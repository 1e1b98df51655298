#include "analysis/figures/axes.h"

#include <fmt/format.h>

#include <algorithm>

namespace posweep::analysis {
namespace {

std::vector<double> even_ticks(const Interval& range) {
  const double rough = (range.high - range.low) / 6;
  const double power = std::pow(10, std::floor(std::log10(rough)));
  double step = 10 * power;
  for (const double factor : {5, 2, 1}) {
    step = factor * power >= rough ? factor * power : step;
  }
  std::vector<double> ticks;
  const double first = std::ceil(range.low / step);
  for (int i = 0; i < 10 && (first + i) * step <= range.high; ++i) {
    ticks.push_back((first + i) * step);
  }
  return ticks;
}

std::vector<double> logarithmic_ticks(const Interval& range) {
  const double decades = std::log10(range.high) - std::log10(range.low);
  if (decades < 1) {
    return even_ticks(range);
  }
  const int stride = static_cast<int>(decades / 8) + 1;
  std::vector<double> ticks;
  for (auto power = static_cast<int>(std::floor(std::log10(range.low)));
       std::pow(10, power) <= range.high; power += stride) {
    for (const double factor : decades < 2.5 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0}) {
      ticks.push_back(factor * std::pow(10, power));
    }
  }
  return ticks;
}

std::string tick_label(double value, double largest) {
  if (value != 0 && largest >= 1e12) {
    const double power = std::floor(std::log10(std::abs(value)) + 1e-9);
    return fmt::format("{:.4g}e{:.0f}", value / std::pow(10, power), power);
  }
  for (const auto& [unit, suffix] : {std::pair(1e9, "B"), {1e6, "M"}, {1e3, "k"}}) {
    if (largest >= 1e4 && std::abs(value) >= unit) {
      return fmt::format("{:g}{}", value / unit, suffix);
    }
  }
  return fmt::format("{:g}", value == 0 ? 0 : value);
}

Interval padded_range(const std::vector<double>& values, bool logarithmic) {
  Interval range;
  for (const double value : values) {
    const double position = logarithmic ? std::log(value) : value;
    if (std::isfinite(position)) {
      range = {std::fmin(range.low, position), std::fmax(range.high, position)};
    }
  }
  if (std::isnan(range.low)) {
    range = {0, 1};
  }
  const double room = std::max(0.05 * (range.high - range.low), 1e-3 * (1 + std::abs(range.low)));
  range = {range.low - room, range.high + room};
  constexpr double kLargestLogarithm = 690;
  return logarithmic
             ? Interval{std::exp(range.low), std::exp(std::min(range.high, kLargestLogarithm))}
             : range;
}

}  // namespace

FigureAxis fitted_axis(FigureAxis axis, const std::vector<double>& values) {
  const Interval fitted = padded_range(values, axis.logarithmic);
  axis.range = {std::isnan(axis.range.low) ? fitted.low : axis.range.low,
                std::isnan(axis.range.high) ? fitted.high : axis.range.high};
  if (axis.ticks.empty()) {
    for (const double at :
         axis.logarithmic ? logarithmic_ticks(axis.range) : even_ticks(axis.range)) {
      axis.ticks.push_back({at, tick_label(at, axis.exponents ? HUGE_VAL : axis.range.high)});
    }
  }
  return axis;
}

}  // namespace posweep::analysis
