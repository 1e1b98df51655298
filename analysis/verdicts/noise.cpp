// Three seeds say little about a pair's noise. Among many pairs, some seeds lie close by luck, and
// a t-test then takes a tie for a gap. So a pair's variance is averaged with its variance at the
// other level, and raised to at least the median of all pairs. The first step covers a rival that
// is noisier than the rest, and the second a level that is.
//
// The constants come from simulation: tests/analysis/calibration_test.cpp measures the error rates.

#include "analysis/verdicts/noise.h"

#include <algorithm>
#include <array>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

bool has_spread(const End& end) {
  return end.gap.obstacle == Obstacle::none && !std::isnan(end.gap.estimate.std_error);
}

double dof_of(const Gap& gap) { return std::min(gap.estimate.dof, gap.safe_dof); }

/// From so many seeds on, a gap must exceed both multiples of a standard error: of a typical
/// pair's, and of its own.
struct Guard {
  int seeds;
  double of_typical;
  double of_own;
};
constexpr std::array kGuards = {Guard{16, 5.5, 4}, Guard{12, 6, 5}, Guard{8, 7, 6}, Guard{5, 21, 5},
                                Guard{3, 25, 8}};

}  // namespace

void pool_noise(std::vector<PairVerdict>& pairs, bool two_levels) {
  std::vector<double> log_ratios;
  for (const PairVerdict& pair : pairs) {
    const double ratio = std::log(pair.to.gap.std_dev / pair.from.gap.std_dev);
    if (two_levels && has_spread(pair.from) && has_spread(pair.to) && std::isfinite(ratio)) {
      log_ratios.push_back(ratio);
    }
  }
  // The ratio of the levels' noise is itself estimated, so the other level counts fully only from
  // six rivals on. n pairs come from (1 + sqrt(1 + 8n)) / 2 rivals.
  const double rivals = (1 + std::sqrt(1 + (8 * static_cast<double>(log_ratios.size())))) / 2;
  const double trust = std::clamp((rivals - 2) / 4, 0.0, 1.0);
  for (const auto& [here, there, sign] : {std::tuple(&PairVerdict::from, &PairVerdict::to, -1),
                                          {&PairVerdict::to, &PairVerdict::from, 1}}) {
    std::vector<double> std_devs;
    for (const PairVerdict& pair : pairs) {
      if (has_spread(pair.*here)) {
        std_devs.push_back((pair.*here).gap.std_dev);
      }
    }
    const double typical = std_devs.empty() ? kUnknown : median(std_devs);
    const double to_here = log_ratios.empty() ? kUnknown : std::exp(sign * mean(log_ratios));
    for (PairVerdict& pair : pairs) {
      End& end = pair.*here;
      if (!has_spread(end)) {
        continue;
      }
      const Gap& other = (pair.*there).gap;
      const double dof = dof_of(end.gap);
      const double more = !log_ratios.empty() && has_spread(pair.*there) ? dof_of(other) : 0;
      const double borrowed = more > 0 ? more * std::pow(to_here * other.std_dev, 2) : 0;
      const double std_dev = std::max(
          typical, std::sqrt(((dof * std::pow(end.gap.std_dev, 2)) + borrowed) / (dof + more)));
      end.typical_std_dev = typical;
      end.pooled = end.gap.estimate;
      // A level with many more seeds must not lend more certainty than this one has of its own.
      end.pooled.dof = dof + (trust * std::min(dof, more));
      end.pooled.std_error = end.gap.std_dev > 0 ? end.pooled.std_error * std_dev / end.gap.std_dev
                                                 : std_dev / std::sqrt(end.gap.seeds);
    }
  }
}

bool outlasts_odd_noise(const End& end, const End& other) {
  const auto* guard =
      std::ranges::find_if(kGuards, [&](const Guard& row) { return row.seeds <= end.gap.seeds; });
  if (guard == kGuards.end()) {
    return false;
  }
  // A second state may have shown itself at the other level only.
  const double typical =
      std::clamp(std::hypot(end.typical_std_dev, other.typical_std_dev) / std::sqrt(2.0),
                 end.typical_std_dev, 3 * end.typical_std_dev);
  // Noise above the typical suggests a long tail, of which the seeds have seen only a part.
  const double own = end.gap.std_dev;
  const double tail = own > typical ? std::min(2.0, own / typical) : 1;
  return std::abs(end.gap.estimate.value) * std::sqrt(end.gap.seeds) >
         std::max(guard->of_typical * typical, guard->of_own * own * tail);
}

}  // namespace posweep::analysis
