#include "analysis/verdicts/outliers.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

constexpr double kOutlierStdDevs = 10;

/// Values, each with the run that is reported if the value is an outlier.
using Sample = std::vector<std::pair<double, const Run*>>;

std::vector<double> values_of(const Sample& sample, const Run* without = nullptr) {
  std::vector<double> values;
  for (const auto& [value, run] : sample) {
    if (run != without) {
      values.push_back(value);
    }
  }
  return values;
}

/// Two other seeds may agree by luck, so the standard deviation is taken to be at least the median
/// of those of the other samples.
std::set<const Run*> find_outliers(const std::vector<Sample>& samples, double min_distance) {
  std::set<const Run*> found;
  for (const Sample& sample : samples) {
    std::vector<double> std_devs;
    for (const Sample& other : samples) {
      if (&other != &sample && other.size() > 1) {
        std_devs.push_back(standard_deviation(values_of(other)));
      }
    }
    if (sample.size() < 3) {
      continue;
    }
    const double centre = median(values_of(sample));
    const auto [value, run] =
        std::ranges::max(sample, {}, [&](const auto& one) { return std::abs(one.first - centre); });
    const std::vector<double> rest = values_of(sample, run);
    const double std_dev = std::fmax(standard_deviation(rest), median(std_devs));
    if (std::abs(value - mean(rest)) > std::max(min_distance, kOutlierStdDevs * std_dev)) {
      found.insert(run);
    }
  }
  return found;
}

Sample finished(const Cell& cell) {
  Sample sample;
  for (const Run* run : cell) {
    if (run->outcome == Outcome::done) {
      sample.emplace_back(run->loss, run);
    }
  }
  return sample;
}

/// Each seed's gap, attributed to the run that lies further from its own encoding's median.
Sample gaps_between(const Sample& a, const Sample& b) {
  const double centre_a = median(values_of(a));
  const double centre_b = median(values_of(b));
  Sample gaps;
  for (const auto& [value, run] : a) {
    const auto rival =
        std::ranges::find(b, run->seed, [](const auto& one) { return one.second->seed; });
    if (rival != b.end()) {
      const bool ours = std::abs(value - centre_a) >= std::abs(rival->first - centre_b);
      gaps.emplace_back(value - rival->first, ours ? run : rival->second);
    }
  }
  return gaps;
}

/// The median standard deviation of the gaps between consecutive rivals other than `a` and `b`.
double gap_noise_of_others(const Results& results, const std::set<GridPoint>& ends, std::size_t a,
                           std::size_t b) {
  std::vector<double> std_devs;
  for (const GridPoint& grid_point : ends) {
    Sample previous;
    for (std::size_t rival = 0; rival < results.encodings().size(); ++rival) {
      if (rival == a || rival == b) {
        continue;
      }
      Sample runs = finished(results.cell(grid_point, rival));
      if (const Sample gaps = gaps_between(previous, runs); gaps.size() > 1) {
        std_devs.push_back(standard_deviation(values_of(gaps)));
      }
      previous = std::move(runs);
    }
  }
  return median(std_devs);
}

}  // namespace

Cell outlier_runs(const Results& results, const GridPoint& from, const GridPoint& to, std::size_t a,
                  std::size_t b, double margin) {
  std::vector<Sample> cells;
  std::vector<Sample> gaps;
  const std::set ends{from, to};
  for (const GridPoint& grid_point : ends) {
    cells.push_back(finished(results.cell(grid_point, a)));
    cells.push_back(finished(results.cell(grid_point, b)));
    gaps.push_back(gaps_between(cells.end()[-2], cells.back()));
  }
  std::set<const Run*> found = find_outliers(cells, 2 * margin);
  // Noise that paired runs share can hide an outlier, so their gaps are checked too. One grid point
  // alone has too few gaps for that.
  if (found.empty() && results.paired() && gaps.size() > 1 &&
      !find_outliers(gaps, 2 * margin).empty()) {
    // Among many pairs, some have too little noise at both ends by luck.
    const double usual = gap_noise_of_others(results, ends, a, b);
    found = find_outliers(gaps, std::fmax(2 * margin, kOutlierStdDevs * usual));
  }
  return {found.begin(), found.end()};
}

}  // namespace posweep::analysis
