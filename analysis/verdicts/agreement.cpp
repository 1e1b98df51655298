#include "analysis/verdicts/agreement.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

int sign_of(double gap) { return static_cast<int>(gap > kLevel) - static_cast<int>(gap < -kLevel); }

std::optional<bool> seeds_agree(const Results& results, const GridPoint& grid_point,
                                const std::vector<std::size_t>& order) {
  std::map<std::string_view, std::vector<std::pair<double, std::size_t>>> by_seed;
  for (const std::size_t encoding : order) {
    for (const Run* run : results.cell(grid_point, encoding)) {
      if (run->outcome == Outcome::done) {
        by_seed[run->seed].emplace_back(run->loss, encoding);
      }
    }
  }
  const auto is_whole = [&](const auto& seed) { return seed.second.size() == order.size(); };
  if (!results.paired() || order.size() < 2 || std::ranges::count_if(by_seed, is_whole) < 2) {
    return std::nullopt;
  }
  // A seed that only some encodings have must give the same order among those.
  std::set<std::pair<std::size_t, std::size_t>> beats;
  for (auto& [seed, runs] : by_seed) {
    std::ranges::sort(runs);
    for (std::size_t worse = 1; worse < runs.size(); ++worse) {
      for (std::size_t better = 0; better < worse; ++better) {
        beats.emplace(runs[better].second, runs[worse].second);
      }
    }
  }
  return beats.size() == order.size() * (order.size() - 1) / 2;
}

}  // namespace

Ranking rank_encodings(const Results& results, const GridPoint& grid_point) {
  if (!protocol_of(results.runs_at(grid_point))) {
    return {};
  }
  Ranking ranking;
  std::vector<double> means;
  for (std::size_t encoding = 0; encoding < results.encodings().size(); ++encoding) {
    means.push_back(mean(losses(results.cell(grid_point, encoding))));
    if (!std::isnan(means.back())) {
      ranking.best_first.push_back(encoding);
    }
  }
  // Summed gaps give the order of the means where all have the same seeds. Where they do not, no
  // encoding gains from having finished only its luckiest seed.
  std::vector<double> summed(means.size());
  for (const std::size_t a : ranking.best_first) {
    for (const std::size_t b : ranking.best_first) {
      if (a < b) {
        const double shared = measure_gap(results, grid_point, a, b).estimate.value;
        const double gap = std::isnan(shared) ? means[a] - means[b] : shared;
        summed[a] += gap;
        summed[b] -= gap;
      }
    }
  }
  std::ranges::stable_sort(ranking.best_first, {},
                           [&](std::size_t a) { return results.measure().sign() * summed[a]; });
  ranking.same_for_every_seed = seeds_agree(results, grid_point, ranking.best_first);
  return ranking;
}

Agreement agreement_of(const std::vector<std::pair<double, double>>& gaps) {
  double pairs = 0;
  double score = 0;
  double concordance = 0;
  double ordered_before = 0;
  double ordered_after = 0;
  for (const auto& [first, last] : gaps) {
    if (!std::isnan(first) && !std::isnan(last)) {
      const int before = sign_of(first);
      const int after = sign_of(last);
      pairs += 1;
      score += 1 - (std::abs(before - after) / 2.0);
      concordance += before * after;
      ordered_before += std::abs(before);
      ordered_after += std::abs(after);
    }
  }
  return {static_cast<int>(pairs), score / pairs,
          concordance / std::sqrt(ordered_before * ordered_after)};
}

Agreement agreement_of(const Results& results, const LevelPair& level_pair) {
  std::vector<std::pair<double, double>> gaps;
  for (std::size_t b = 0; b < results.encodings().size(); ++b) {
    for (std::size_t a = 0; a < b; ++a) {
      const Gap first = measure_gap(results, level_pair.from, a, b);
      const Gap last = measure_gap(results, level_pair.to, a, b);
      if (first.protocol == last.protocol) {
        gaps.emplace_back(first.estimate.value, last.estimate.value);
      }
    }
  }
  return agreement_of(gaps);
}

}  // namespace posweep::analysis
