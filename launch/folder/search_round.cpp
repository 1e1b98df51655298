#include "launch/folder/search_round.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace posweep {
namespace {

constexpr std::int64_t kBayesianVersion = 2;
/// A search leaves its last runs to a challenge, unless it needs them to get past an edge.
constexpr std::size_t kSpareRuns = 2;
// These are in nats, or in the unit of the metric that tuning aims at.
constexpr double kWorthARun = 0.001;     // of expected improvement
constexpr double kWorthNewSeeds = 0.01;  // a smaller gain leaves the incumbent in place
constexpr double kClearlyBehind = 0.15;  // halfway through training
/// Breaks ties, which another seed or a larger model may not share. A higher rate is nearer to
/// where training breaks down, and any other setting should leave its first guess only for a gain.
constexpr double kRiskOfAStep = 0.004;

std::size_t count_of(const std::vector<ListedRun>& trials, Task::Kind kind) {
  return std::ranges::count(trials, kind, [](const ListedRun& run) { return run.task.kind; });
}

class RoundMaker {
 public:
  RoundMaker(const SearchState& search, const RunResult& result,
             const std::function<ResolvedRuns(ResolvedRuns)>& resolve)
      : search_(search), space_(search.cell.space), result_(result), resolve_(resolve) {
    for (const ListedRun& trial : search.trials) {
      if (trial.task.kind != Task::Kind::timing) {
        tried_.push_back(&trial);
        decision_.results[trial.id] = loss_of(trial);
      }
    }
  }

  std::optional<Decision> decide() {
    if (search_.kind == Task::Kind::timing) {
      time_steps();
    } else if (search_.kind == Task::Kind::trial && search_.incumbent) {
      adjust_rate(*search_.incumbent);
    } else if (space_.is_bayesian()) {
      follow_surrogate();
    } else {
      follow_lists();
    }
    if (decision_.choice && search_.kind == Task::Kind::trial) {
      decision_.loss_key = search_.cell.loss_key;
    }
    const bool has_ids =
        std::ranges::none_of(decision_.trials, &std::vector<SeedId>::empty, &ResolvedRuns::ids);
    return has_ids ? std::optional(decision_) : std::nullopt;
  }

 private:
  double value_of(const ListedRun& run, const Measure& measure) const {
    return result_(run, measure).value_or(Metric{.value = NAN}).value;
  }

  /// A rival that the metric does not apply to, such as `learned` on a longer window, is tuned for
  /// the validation loss.
  double loss_of(const ListedRun& trial) const {
    const double value = value_of(trial, space_.aim);
    if (std::isfinite(value)) {
      return space_.aim.sign() * value;
    }
    return std::isinf(value) ? HUGE_VAL : std::fmin(value_of(trial, {}), HUGE_VAL);
  }

  void add_trial(Overrides overrides, std::int64_t seed) {
    overrides.insert(search_.speed.begin(), search_.speed.end());
    decision_.trials.push_back(resolve_({.overrides = std::move(overrides), .ids = {{seed}}}));
  }

  void time_steps() {
    if (search_.trials.empty()) {
      add_trial({}, search_.cell.tuning_seeds.at(0));
    } else {
      decision_.choice = {{kStepSecondsKey, value_of(search_.trials[0], {.metric = kStepSeconds})}};
    }
  }

  void follow_lists() {
    // The search numbers the tuning seeds. Those that it has used keep their numbers.
    std::vector<std::int64_t> seeds;
    const auto number_of = [&](std::int64_t seed) {
      if (std::ranges::count(seeds, seed) == 0) {
        seeds.push_back(seed);
      }
      return static_cast<int>(std::ranges::find(seeds, seed) - seeds.begin());
    };
    std::vector<analysis::Trial> tried;
    tried.reserve(tried_.size());
    for (const ListedRun* trial : tried_) {
      tried.push_back({space_.setting_of(trial->overrides.value_or(Overrides())),
                       number_of(trial->seed), decision_.results.at(trial->id)});
    }
    std::ranges::for_each(search_.cell.tuning_seeds, number_of);
    const analysis::Round round = analysis::next_round(space_.search(), tried);
    decision_.rule = analysis::kSearchVersion;
    if (round.choice) {
      decision_.choice = space_.overrides_of(*round.choice);
    }
    for (const analysis::Trial& trial : round.trials) {
      add_trial(space_.overrides_of(trial.setting), seeds.at(trial.seed));
    }
  }

  const ListedRun& leader() const {
    return **std::ranges::min_element(
        tried_, {}, [&](const ListedRun* run) { return decision_.results.at(run->id); });
  }

  /// The training loss cannot judge a regulariser, another metric or a run of another length.
  Overrides with_limit(Overrides overrides) const {
    const bool comparable = std::ranges::all_of(space_.keys, [](const TunedKey& tuned) {
      return tuned.key == kLearningRateKey || tuned.key.starts_with("encoding.");
    });
    const double limit = value_of(leader(), {.metric = kHalfwayLoss}) + kClearlyBehind;
    if (comparable && space_.aim.is_default() && std::isfinite(limit)) {
      overrides[kGiveUpKey] = std::round(1000 * limit) / 1000;
    }
    return overrides;
  }

  std::vector<analysis::Observation> observations() const {
    std::vector<analysis::Observation> all;
    all.reserve(tried_.size());
    for (const ListedRun* trial : tried_) {
      const analysis::Point point = space_.point_of(trial->overrides.value_or(Overrides()));
      double risk = 0;
      for (std::size_t i = 0; i < point.size(); ++i) {
        const TunedKey& tuned = space_.keys[i];
        const double off = tuned.automatic ? std::abs(point[i]) : 0;
        risk += kRiskOfAStep * (tuned.key == kLearningRateKey ? 2 * point[i] : off);
      }
      all.push_back({point, decision_.results.at(trial->id) + risk});
    }
    return all;
  }

  /// False where the encoding refuses these values, as a user's may.
  bool try_adding(const Overrides& overrides) {
    try {
      add_trial(overrides, search_.cell.tuning_seeds.at(0));
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  /// Halves or doubles a smaller size's rate until the best one lies between two that were tried.
  /// Halving comes first, since a larger model more often needs a lower rate.
  void adjust_rate(const Overrides& carried) {
    decision_.rule = kBayesianVersion;
    const std::vector<analysis::Observation> known = observations();
    const auto rank = [](const auto& one) { return std::pair(one.loss, one.point[0]); };
    const analysis::Point best =
        known.empty() ? space_.point_of(carried) : std::ranges::min(known, {}, rank).point;
    const analysis::Dimension rates = space_.dimensions()[0];
    for (const double step : {0, -1, 1}) {
      analysis::Point next = best;
      next[0] += step;
      if (known.size() < kMaxAdjustingRuns && next[0] >= rates.low && next[0] <= rates.high &&
          std::ranges::count(known, next, &analysis::Observation::point) == 0) {
        add_trial(space_.overrides_at(next), search_.cell.tuning_seeds.at(0));
        if (step != 0) {
          return;
        }
      }
    }
    if (decision_.trials.empty()) {
      decision_.choice = space_.overrides_at(best);
    }
  }

  void follow_surrogate() {
    decision_.rule = kBayesianVersion;
    const auto dimensions = space_.dimensions();
    const analysis::Point start = search_.incumbent ? space_.point_of(*search_.incumbent)
                                                    : analysis::Point(dimensions.size());
    if (tried_.empty()) {
      const std::vector<analysis::Point> points = analysis::first_points(dimensions, start);
      add_trial(space_.overrides_at(start), search_.cell.tuning_seeds.at(0));
      for (const analysis::Point& point : std::span(points).subspan(1)) {
        try_adding(space_.overrides_at(point));
      }
      return;
    }
    std::vector<analysis::Observation> known = observations();
    // A cell that has searched before would stop again at once, so its challenge uses all its runs.
    const bool again = search_.incumbent && count_of(search_.trials, Task::Kind::trial) > 0;
    const bool at_edge = analysis::Surrogate(dimensions, known).is_falling_at_an_edge();
    const std::size_t limit = again ? challenge_limit(search_.cell, search_.trials)
                                    : space_.most_trials() - (at_edge ? 0 : kSpareRuns);
    const double worth = again || at_edge ? 0 : kWorthARun;
    while (count_of(search_.trials, search_.kind) < limit &&
           known.size() < 4 * space_.most_trials()) {
      const auto next = next_point(dimensions, known, worth);
      if (!next) {
        break;
      }
      if (try_adding(with_limit(space_.overrides_at(*next)))) {
        return;
      }
      known.push_back({*next, HUGE_VAL});
    }
    const analysis::Surrogate fit(dimensions, observations());
    const analysis::Point best = fit.best();
    const bool stays = search_.incumbent && fit.gain(best, start) < kWorthNewSeeds;
    decision_.choice = stays ? search_.incumbent : space_.overrides_at(best);
  }

  std::optional<analysis::Point> next_point(const std::vector<analysis::Dimension>& dimensions,
                                            const std::vector<analysis::Observation>& known,
                                            double worth) const {
    if (std::isfinite(decision_.results.at(leader().id)) || !space_.tunes_learning_rate()) {
      return analysis::Surrogate(dimensions, known).most_promising(worth);
    }
    // Every run has diverged, which gives nothing to fit and calls for a lower rate.
    analysis::Point lower = std::ranges::min(known, {}, &analysis::Observation::point).point;
    lower[0] -= 2;
    return lower[0] >= dimensions[0].low ? std::optional(lower) : std::nullopt;
  }

  const SearchState& search_;
  const SearchSpace& space_;
  const RunResult& result_;
  const std::function<ResolvedRuns(ResolvedRuns)>& resolve_;
  std::vector<const ListedRun*> tried_;
  Decision decision_;
};

}  // namespace

std::size_t challenge_limit(const CellPlan& cell, const std::vector<ListedRun>& trials) {
  const std::size_t most = cell.space.most_trials();
  const std::size_t used = count_of(trials, Task::Kind::trial);
  const std::size_t left = most - std::min(most, used);
  return used == 0 || cell.starts_from ? left : std::min(kSpareRuns, left);
}

std::optional<Decision> decide_round(const SearchState& search, const RunResult& result,
                                     const std::function<ResolvedRuns(ResolvedRuns)>& resolve) {
  return RoundMaker(search, result, resolve).decide();
}

}  // namespace posweep
