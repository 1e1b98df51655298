#include "analysis/tuning/scores.h"

#include <algorithm>
#include <numbers>

#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

/// By seed, its mean excess over the first on the settings that both have.
std::map<int, double> seed_effects(const std::vector<Trial>& trials) {
  std::map<Setting, double> on_first;
  for (const Trial& trial : trials) {
    if (trial.seed == 0) {
      on_first[trial.setting] = trial.loss;
    }
  }
  std::map<int, std::vector<double>> excesses;
  for (const Trial& trial : trials) {
    if (const auto first = on_first.find(trial.setting);
        trial.seed > 0 && first != on_first.end() && std::isfinite(trial.loss - first->second)) {
      excesses[trial.seed].push_back(trial.loss - first->second);
    }
  }
  std::map<int, double> effects;
  for (const auto& [seed, values] : excesses) {
    effects[seed] = mean(values);
  }
  return effects;
}

}  // namespace

Setting Scores::best() const {
  return std::ranges::min_element(of, {}, [](const auto& entry) { return entry.second.loss; })
      ->first;
}

Scores score_trials(const std::vector<Trial>& trials) {
  const std::map<int, double> effects = seed_effects(trials);
  std::map<Setting, std::vector<double>> adjusted;
  for (const Trial& trial : trials) {
    adjusted[trial.setting].push_back(trial.loss -
                                      (effects.contains(trial.seed) ? effects.at(trial.seed) : 0));
  }
  Scores scores;
  double squares = 0;
  double dof = -static_cast<double>(effects.size());
  for (const auto& [setting, losses] : adjusted) {
    const bool finite = std::isfinite(std::ranges::max(losses));
    scores.of[setting] = {finite ? mean(losses) : HUGE_VAL, static_cast<int>(losses.size())};
    if (const auto free = static_cast<double>(losses.size() - 1); finite && free > 0) {
      squares += free * std::pow(standard_deviation(losses), 2);
      dof += free;
    }
  }
  if (dof > 0) {
    scores.noise = std::sqrt(squares / dof);
  } else if (!effects.empty()) {  // one repeat cannot tell noise from the seed's effect
    scores.noise = std::abs(effects.begin()->second) / std::numbers::sqrt2;
  }
  return scores;
}

}  // namespace posweep::analysis
