#include "analysis/verdicts/agreement.h"

#include <algorithm>
#include <map>
#include <ranges>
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

std::vector<Estimate> relative_scores(const Results& results, const GridPoint& grid_point) {
  std::vector<Estimate> scores(results.encodings().size());
  std::vector<double> means;
  std::vector<std::size_t> finished;
  for (std::size_t encoding = 0; encoding < scores.size(); ++encoding) {
    means.push_back(mean(losses(results.cell(grid_point, encoding))));
    if (!std::isnan(means.back())) {
      finished.push_back(encoding);
    }
  }
  if (!protocol_of(results.runs_at(grid_point))) {
    return scores;
  }
  std::vector<double> summed(scores.size());
  std::vector<std::vector<double>> variances(scores.size());  // of each one's gaps
  std::vector<double> all_variances;
  std::vector<double> dofs;
  for (const std::size_t a : finished) {
    for (const std::size_t b :
         finished | std::views::filter([&](auto other) { return a < other; })) {
      const Estimate shared = measure_gap(results, grid_point, a, b).estimate;
      const double gap = std::isnan(shared.value) ? means[a] - means[b] : shared.value;
      summed[a] += std::abs(gap) < kLevel ? 0 : gap;
      summed[b] -= std::abs(gap) < kLevel ? 0 : gap;
      if (shared.std_error >= 0 && shared.dof > 0) {
        for (auto* list : {&variances[a], &variances[b], &all_variances}) {
          list->push_back(shared.std_error * shared.std_error);
        }
        dofs.push_back(shared.dof);
      }
    }
  }
  const auto count = static_cast<double>(finished.size());
  const double typical = mean(all_variances) / 2;  // A gap has the noise of two rivals.
  for (const std::size_t a : finished) {
    scores[a].value = results.measure().sign() * summed[a] / count;
    if (!variances[a].empty()) {
      scores[a].std_error = std::sqrt(std::max(typical, mean(variances[a]) - typical));
      scores[a].dof = mean(dofs) * count / 2;
    }
  }
  return scores;
}

Ranking rank_encodings(const Results& results, const GridPoint& grid_point) {
  const std::vector<Estimate> scores = relative_scores(results, grid_point);
  Ranking ranking;
  for (std::size_t encoding = 0; encoding < scores.size(); ++encoding) {
    if (!std::isnan(scores[encoding].value)) {
      ranking.best_first.push_back(encoding);
    }
  }
  std::ranges::stable_sort(ranking.best_first, {}, [&](std::size_t a) { return scores[a].value; });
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
