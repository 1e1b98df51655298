#include "analysis/tuning/search.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "analysis/statistics/sample.h"
#include "support/random.h"

namespace posweep::analysis {
namespace {

/// As real curves are: a gentle slope below the best rate, a steep one above, and then divergence.
double excess(double rate, double best) {
  const double octaves = std::log2(rate / best);
  return octaves > 4 ? HUGE_VAL : (octaves < 0 ? 0.03 : 0.06) * octaves * octaves;
}

struct SearchState {
  std::vector<Trial> trials;
  std::optional<Setting> choice;
};

/// Follows the search to its end. `loss_of` also gets the trial's index.
SearchState replay(const Search& search,
                   const std::function<double(std::size_t, const Trial&)>& loss_of) {
  SearchState state;
  while (!state.choice) {
    const Round round = next_round(search, state.trials);
    for (Trial trial : round.trials) {
      trial.loss = loss_of(state.trials.size(), trial);
      state.trials.push_back(trial);
    }
    state.choice = round.choice;
  }
  return state;
}

SearchState search_with(const Search& search, double best, double noise, RandomKey key) {
  return replay(search, [&](std::size_t index, const Trial& trial) {
    return 3 + excess(trial.setting.lr, best) + (0.05 * key.normal(trial.seed)) +
           (noise * key.with("own").normal(static_cast<std::int64_t>(index))) +
           (trial.setting.candidate == 2 ? 0 : 0.2);
  });
}

TEST(Search, WidensUntilItFindsTheBestRate) {
  for (const double noise : {0.001, 0.01}) {
    std::vector<double> regrets;
    for (int sweep = 0; sweep < 300; ++sweep) {
      const double best = 0.004 * std::exp2((12 * RandomKey(sweep).uniform()) - 6);
      const SearchState state = search_with({{0.004}, true}, best, noise, RandomKey(sweep));
      regrets.push_back(excess(state.choice.value().lr, best));
    }
    fmt::print("noise {}: mean regret {:.4f}, worst {:.4f}\n", noise, mean(regrets),
               std::ranges::max(regrets));
    EXPECT_LT(quantile(regrets, 0.95), 0.02) << noise;
  }
}

TEST(Search, TakesFurtherSeedsOnlyWhereTheChoiceIsWithinTheNoise) {
  const auto seeds_of = [](const std::function<double(const Trial&)>& loss) {
    const auto trials = replay({{0.004}, true}, [&](std::size_t, const Trial& trial) {
                          return loss(trial);
                        }).trials;
    return std::pair(trials.size(), std::ranges::max(trials, {}, &Trial::seed).seed + 1);
  };
  const auto clear = [](const Trial& trial) {
    return excess(trial.setting.lr, 0.004) + (1e-3 * trial.seed);
  };
  EXPECT_EQ(seeds_of(clear), std::pair(std::size_t{4}, 2));
  const auto noisy = [](const Trial& trial) {
    return excess(trial.setting.lr, 0.004) +
           (0.08 * RandomKey(trial.seed).normal(std::llround(1e6 * trial.setting.lr)));
  };
  EXPECT_EQ(seeds_of(noisy).second, 3);
}

TEST(Search, AListOfRatesAloneTakesItsLowestLossOnOneSeed) {
  const SearchState state = search_with({{0.1, 0.001, 0.01}}, 0.006, 0.001, RandomKey());
  EXPECT_EQ(state.trials.size(), 3);
  EXPECT_EQ(state.choice, (Setting{0.01}));
}

TEST(Search, ChoosesAmongOptionsWithinItsLimit) {
  for (const Search& search :
       {Search{{0.004}, true, 4}, {{0.001, 0.01}, false, 4}, {{0.004}, false, 4}}) {
    for (int sweep = 0; sweep < 50; ++sweep) {
      const SearchState state = search_with(search, 0.01, 0.02, RandomKey(sweep));
      EXPECT_EQ(state.choice.value().candidate, 2);
      EXPECT_LE(state.trials.size(), search.most_trials());
    }
  }
}

TEST(Search, EndsWhereEverythingDiverges) {
  const Search search{{0.004}, true};
  const SearchState state = replay(search, [](std::size_t, const Trial&) { return HUGE_VAL; });
  EXPECT_LT(state.choice.value().lr, 1e-5);
}

}  // namespace
}  // namespace posweep::analysis
