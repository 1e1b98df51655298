#include "analysis/verdicts/seeds_needed.h"

#include <algorithm>
#include <ranges>

namespace posweep::analysis {
namespace {

constexpr int kFewestUsefulSeeds = 3;
constexpr double kMissChance = 0.2;

}  // namespace

int SeedPlanner::seeds_for(double std_devs, double tail) {
  const auto too_few = [&](int seeds) {
    const auto [reach, fresh] = reach_.try_emplace({seeds, tail});
    if (fresh) {
      reach->second =
          (t_above(tail, seeds - 1) + t_above(kMissChance, seeds - 1)) / std::sqrt(seeds);
    }
    return reach->second > std_devs;
  };
  const auto candidates = std::views::iota(kFewestUsefulSeeds, kMaxSeeds);
  return kFewestUsefulSeeds +
         static_cast<int>(std::ranges::partition_point(candidates, too_few) - candidates.begin());
}

SeedRange SeedPlanner::needed(const Gap& gap, const Gap& other) {
  const Gap& noise = std::isnan(gap.std_dev) ? other : gap;
  const int fewest = std::clamp(gap.seeds + 1, kFewestUsefulSeeds, kMaxSeeds);
  if (std::isnan(noise.std_dev) || std::isnan(gap.estimate.value)) {
    return {.low = fewest};
  }
  const double size = std::abs(gap.estimate.value);
  const double std_devs = std::max(size, margin_ - size) / noise.std_dev;
  const auto seeds = [&](double quartile, double tail) {
    return std::max(fewest,
                    seeds_for(std_devs / std_dev_factor(quartile, noise.estimate.dof), tail));
  };
  return {seeds(0.25, kAlpha / 2), seeds(0.75, kAlpha / 2 / static_cast<double>(pairs_))};
}

}  // namespace posweep::analysis
