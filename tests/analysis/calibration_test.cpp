// Simulated sweeps of two sizes, whose true gaps are known. The tests that start with DISABLED_ are
// the whole grid: test_calibration.py runs them under --long.

#include <algorithm>
#include <functional>

#include "analysis/statistics/interims.h"
#include "analysis/statistics/sample.h"
#include "support/files.h"
#include "support/process.h"
#include "support/random.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

constexpr double kMargin = 0.01;

/// The true losses of rival `e` of `n` at both sizes, in standard deviations of a quiet run.
struct Mix {
  std::string name;
  std::function<std::array<double, 2>(int e, int n)> losses;
  double std_dev = 0.03;  // large beside the margin, so that "within" hides no false claim
};

constexpr double kFar = 3000;  // clear under any noise, which is the worst case for the other end

double group(int e, int size) { return std::floor(1.0 * e / size); }

std::vector<Mix> mixes() {
  using Pair = std::array<double, 2>;
  return {
      {"no gaps", [](int, int) { return Pair{0, 0}; }},
      {"gaps vanish", [](int e, int) { return Pair{kFar * e, 0}; }},
      {"twos tie at the large size", [](int e, int) { return Pair{kFar * e, kFar * group(e, 2)}; }},
      {"threes tie at the small size",
       [](int e, int) { return Pair{kFar * group(e, 3), kFar * e}; }},
      {"other twos tie at each size",
       [](int e, int) { return Pair{kFar * group(e, 2), kFar * group(e + 1, 2)}; }},
      {"halves tie, then every other",
       [](int e, int n) { return Pair{kFar * group(2 * e, n), kFar * (e % 2)}; }},
      {"twos tie, 10 apart", [](int e, int) { return Pair{10.0 * e, 10 * group(e, 2)}; }},
      {"small gaps", [](int e, int) { return Pair{kFar * e, 0.3 * e}; }},
      {"gaps shrink to the margin", [](int e, int) { return Pair{kFar * e, 40.0 * (e % 2)}; },
       kMargin / 40},
      {"gaps at the margin", [](int e, int) { return Pair{40.0 * (e % 2), 40.0 * (e % 2)}; },
       kMargin / 40}};
}

struct Noise {
  std::string name;
  std::function<double(RandomKey, int e, int n)> draw;
  double limit = 1;  // of the share of sweeps with any false verdict
  double factor_at_large = 1;
  double correlation = 0;  // of one seed's noise at the two sizes
};

double skewed(RandomKey key) { return (std::exp(key.normal()) - 1.6487) / 2.1612; }

double two_states(RandomKey key, double chance) {
  return key.normal() + (20 * ((key.with("state").uniform() < chance ? 1 : 0) - chance));
}

double students_t3(RandomKey key) {
  return key.normal() / std::hypot(key.normal(1), key.normal(2), key.normal(3));
}

std::vector<Noise> noises() {
  const auto normal = [](RandomKey key, int, int) { return key.normal(); };
  const auto a_third = [](RandomKey key, int e, int) {
    return key.normal() * (e % 3 == 1 ? 10 : 1);
  };
  return {{"normal", normal, 0.05},
          {"t(3)", [](RandomKey key, int, int) { return students_t3(key); }, 0.05},
          {"normal, one 5x",
           [](RandomKey key, int e, int n) { return key.normal() * (e == n / 2 ? 5 : 1); }, 0.08},
          {"normal, a third 10x", a_third, 0.08},
          {"normal, the large size 5x", normal, 0.05, 5},
          {"normal, a third 10x and the large size 5x", a_third, 0.08, 5},
          {"normal, sizes correlated", normal, 0.05, 1, 0.7},
          {"skewed", [](RandomKey key, int, int) { return skewed(key); }},
          {"skewed, one 10x",
           [](RandomKey key, int e, int n) { return skewed(key) * (e == n / 2 ? 10 : 1); }},
          {"skewed, 100-fold",
           [](RandomKey key, int e, int n) { return skewed(key) * std::pow(100, e / (n - 1.0)); }},
          {"two states, all", [](RandomKey key, int, int) { return two_states(key, 0.5); }},
          {"two states, all, 1 in 5", [](RandomKey key, int, int) { return two_states(key, 0.2); }},
          {"two states, one", [](RandomKey key, int e, int n) {
             return e == n / 2 ? two_states(key, 0.5) : key.normal();
           }}};
}

struct Design {
  std::string name;
  std::vector<int> seeds;  // at each interim analysis
  bool only_confirm = false;
  bool paired = true;
};

Design three_seeds() { return {"3 seeds", {3}}; }
Design default_seeds() { return {"default seeds", {3, 8, 12, 16}, true}; }
Design as_needed() { return {"3 to 16 seeds", interims_between(3, 16)}; }
std::vector<Design> designs() {
  return {three_seeds(),
          {"3 unpaired seeds", {3}, false, false},
          {"8 seeds", {8}},
          default_seeds(),
          as_needed()};
}

struct World {
  Mix mix;
  Noise noise;
  Design design;
  int rivals = 6;

  std::string name() const {
    return fmt::format("{}; {}; {}; {} rivals", mix.name, noise.name, design.name, rivals);
  }

  analysis::Run run(RandomKey key, std::size_t size, int e, int seed) const {
    const RandomKey own = key.with(e).with(seed);
    double luck = noise.draw(own.with(0), e, rivals);
    if (size == 1) {
      luck = noise.factor_at_large *
             ((noise.correlation * luck) +
              (std::sqrt(1 - std::pow(noise.correlation, 2)) * noise.draw(own.with(1), e, rivals)));
    }
    const double shared = 30 + (design.paired ? 0.05 * key.with("seed").normal(seed) : 0);
    const bool adds = design.seeds.size() > 1;
    return {.grid_point = {{size}},
            .encoding = static_cast<std::size_t>(e),
            .seed = std::to_string(seed),
            .loss = shared + (mix.std_dev * (mix.losses(e, rivals).at(size) + luck)),
            .interims = {design.seeds.begin() + (design.only_confirm || !adds ? 1 : 0),
                         design.seeds.end()}};
  }

  /// Adds seeds as a sweep does. `seeds` gets their mean number in a cell.
  std::vector<PairVerdict> simulate(RandomKey key, double* seeds = nullptr) const {
    SweepNames names;
    names.levels.values.fill({""});
    names.levels[Axis::size] = {"1m", "9m"};
    NextRuns::Cells open;
    for (int e = 0; e < rivals; ++e) {
      names.encodings.push_back(std::to_string(e));
      open.emplace(GridPoint{{0}}, e);
      open.emplace(GridPoint{{1}}, e);
    }
    const LevelPair level_pair{.to = {{1}}};
    const ReportOptions options{.margin = kMargin};
    std::vector<analysis::Run> made;
    for (int before = 0; const int count : design.seeds) {
      for (const auto& [grid_point, e] : open) {
        for (int seed = before; seed < count; ++seed) {
          made.push_back(run(key, grid_point[Axis::size], static_cast<int>(e), seed));
        }
      }
      before = count;
      if (count < design.seeds.back() && !open.empty()) {
        NextRuns next = next_runs({names, made, true}, level_pair, options, count);
        open = design.only_confirm ? NextRuns::Cells() : next.to_decide;
        open.merge(next.to_confirm);
      }
    }
    if (seeds != nullptr) {
      *seeds = static_cast<double>(made.size()) / (2 * rivals);
    }
    const Results results(names, std::move(made), design.paired);
    std::vector<PairVerdict> pairs = decide(results, level_pair, options);
    if (count_of(pairs, Verdict::reverses) > 0) {
      explain(pairs, results, level_pair, options);
    }
    return pairs;
  }

  /// Whether all that the pair's verdict claims is so.
  bool is_true(const PairVerdict& pair) const {
    const auto gap = [&](std::size_t size) {
      return mix.std_dev * (mix.losses(static_cast<int>(pair.a), rivals).at(size) -
                            mix.losses(static_cast<int>(pair.b), rivals).at(size));
    };
    const auto within = [&](std::size_t size) {
      return std::abs(gap(size)) < kMargin * (1 - 1e-9);
    };
    const std::array by_verdict = {gap(0) * gap(1) > 0,
                                   gap(0) * gap(1) < 0,
                                   gap(0) != 0 && gap(0) != gap(1) && within(1),
                                   gap(1) != 0 && gap(0) != gap(1) && within(0),
                                   within(0) && within(1),
                                   true};
    return by_verdict.at(static_cast<std::size_t>(pair.verdict));
  }
};

/// Shares of the sweeps with any false verdict, and with any false confirmed reversal.
std::array<double, 2> false_rates(const World& world, int sweeps, const char* salt = "") {
  std::array<double, 2> rates{};
  const RandomKey key = RandomKey().with(world.name()).with(salt);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    std::vector<PairVerdict> pairs = world.simulate(key.with(sweep));
    std::erase_if(pairs, [&](const PairVerdict& pair) { return world.is_true(pair); });
    rates[0] += pairs.empty() ? 0 : 1.0 / sweeps;
    rates[1] += std::ranges::any_of(pairs, &PairVerdict::confirmed) ? 1.0 / sweeps : 0;
  }
  return rates;
}

/// A limit, and three standard errors of a rate that is measured on `sweeps` sweeps.
double with_reach(double limit, int sweeps) {
  return limit + (3 * std::sqrt(limit * (1 - limit) / sweeps));
}

void expect_control(const World& world, int sweeps) {
  const auto [any, confirmed] = false_rates(world, sweeps);
  EXPECT_LE(any, with_reach(world.noise.limit, sweeps)) << world.name();
  EXPECT_LE(confirmed, with_reach(kAlpha, sweeps)) << world.name();
}

TEST(Calibration, NoMixOfTiesAndGapsGivesManyFalseVerdicts) {
  for (const Mix& mix : mixes()) {
    expect_control({mix, noises()[0], three_seeds(), 4}, 1000);
    expect_control({mix, noises()[3], three_seeds(), 10}, 300);
    expect_control({mix, noises()[0], as_needed(), 3}, 300);
  }
}

TEST(Calibration, NoNoiseGivesManyFalseConfirmedReversals) {
  for (const Noise& noise : noises()) {
    expect_control({mixes()[1], noise, default_seeds(), 4}, 400);
  }
}

/// The first two rivals change places, and the others are far behind.
Mix swap_of(double apart) {
  return {fmt::format("a reversal of {}", apart), [apart](int e, int) {
            return e < 2 ? std::array{apart * e, apart * (1 - e)} : std::array{40.0 * e, 40.0 * e};
          }};
}

struct Power {
  double found = 0;      // of the first pair's reversals
  double confirmed = 0;  // of the same
  double decided = 0;    // of all pairs, rightly
  double seeds = 0;
};

Power power_in(const World& world, int sweeps) {
  Power power;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    double seeds = 0;
    const auto pairs = world.simulate(RandomKey(sweep).with(world.name()), &seeds);
    const auto right = std::ranges::count_if(pairs, [&](const PairVerdict& pair) {
      return pair.verdict != Verdict::undecided && world.is_true(pair);
    });
    power.found += pairs[0].verdict == Verdict::reverses ? 1.0 / sweeps : 0;
    power.confirmed += pairs[0].confirmed ? 1.0 / sweeps : 0;
    power.decided += static_cast<double>(right) / static_cast<double>(pairs.size()) / sweeps;
    power.seeds += seeds / sweeps;
  }
  fmt::print("{}: found {:.1f}%, confirmed {:.1f}%, all pairs {:.1f}%, {:.1f} seeds\n",
             world.name(), 100 * power.found, 100 * power.confirmed, 100 * power.decided,
             power.seeds);
  return power;
}

TEST(Calibration, TheDefaultSeedsConfirmAReversalCheaply) {
  for (const auto& [apart, least] : {std::pair(6, 0.99), {3, 0.85}}) {
    const Power power = power_in({swap_of(apart), noises()[0], default_seeds()}, 1000);
    EXPECT_GE(power.confirmed, least);
    EXPECT_LE(power.seeds, 6);
  }
}

TEST(Calibration, ThreeSeedsStillFindMuch) {
  EXPECT_GE(power_in({swap_of(6), noises()[0], three_seeds()}, 1000).found, 0.7);
  // The means of six encodings in a real study, in its standard deviations.
  const Mix study{"a real study",
                  [](int e, int) {
                    return std::array{std::array{39.7, 6.2, 22.0, 26.7, 0.0, 1.9}.at(e),
                                      std::array{38.8, 5.5, 15.0, 6.3, 0.0, 3.9}.at(e)};
                  },
                  0.009};
  EXPECT_GE(power_in({study, noises()[0], three_seeds()}, 500).decided, 0.6);
}

TEST(Calibration, AddedSeedsDecideAsMuchAsSixteenFromHalfTheRuns) {
  const Mix close{"two close pairs", [](int e, int) {
                    const double loss = e == 1 || e == 5 ? (12.0 * (e - 1)) + 3 : 12.0 * e;
                    return std::array{loss, loss};
                  }};
  const Power power = power_in({close, noises()[0], as_needed(), 8}, 100);
  EXPECT_GT(power.decided, 0.98);
  EXPECT_LE(power.seeds, 8);
}

TEST(Calibration, APlainFadeIsStillFound) {
  const Mix fade{"fade", [](int e, int) { return std::array{15.0 * e, 0.0}; }, 2e-3};
  EXPECT_GT(power_in({fade, noises()[0], {"5 seeds", {5}}}, 200).decided, 0.9);
}

/// Noise is drawn from the repeats of one record of modded-nanogpt, and scaled like the normal one.
TEST(Calibration, HoldsOnRealSeedNoise) {
  const std::string data = variable("POSWEEP_TEST_DATA");
  if (data.empty()) {
    GTEST_SKIP() << "POSWEEP_TEST_DATA is not set";
  }
  std::map<std::string, std::vector<double>> repeats;
  for (const Record& row : records(read_file(data + "/results/modded_nanogpt_repeats.csv"))) {
    repeats[row.at("record") + " " + row.at("arm")].push_back(std::stod(row.at("val_loss")));
  }
  std::erase_if(repeats, [](const auto& entry) { return entry.second.size() < 30; });
  ASSERT_EQ(repeats.size(), 3);
  for (const auto& [record, values] : repeats) {
    const Noise noise{
        record,
        [&values, centre = mean(values), std_dev = standard_deviation(values)](RandomKey key, int,
                                                                               int) {
          return (values[static_cast<std::size_t>(key.below(std::ssize(values)))] - centre) /
                 std_dev;
        },
        kAlpha};
    expect_control({mixes()[1], noise, three_seeds(), 8}, 500);
    expect_control({mixes()[2], noise, three_seeds(), 8}, 500);
  }
}

/// The worst of a screening is partly luck, so it is measured again on new sweeps.
void expect_control_in_the_worst_mix(const Noise& noise, const Design& design) {
  constexpr int kSweeps = 3000;
  std::vector<std::pair<std::array<double, 2>, World>> screened;
  for (const Mix& mix : mixes()) {
    for (const int rivals : {2, 3, 6, 12}) {
      const World world{mix, noise, design, rivals};
      screened.emplace_back(false_rates(world, (design.seeds.size() > 1 ? 600 : 1200) / rivals),
                            world);
    }
  }
  // Any false verdict where that is promised, and else a false confirmed reversal.
  const std::size_t kind = noise.limit < 1 ? 0 : 1;
  const World worst =
      std::ranges::max(screened, {}, [&](const auto& one) { return one.first.at(kind); }).second;
  const auto [any, confirmed] = false_rates(worst, kSweeps, "again");
  fmt::print("{}: any {:.1f}%, confirmed {:.1f}%\n", worst.name(), 100 * any, 100 * confirmed);
  EXPECT_LE(any, with_reach(noise.limit, kSweeps)) << worst.name();
  EXPECT_LE(confirmed, with_reach(kAlpha, kSweeps)) << worst.name();
}

TEST(Calibration, DISABLED_WholeGrid) {
  for (const Design& design : designs()) {
    for (const Noise& noise : noises()) {
      expect_control_in_the_worst_mix(noise, design);
    }
  }
}

TEST(Calibration, DISABLED_PowerFallsWithFewOrCloseRivals) {
  const Mix close{"a reversal of 6, the others 1 apart", [](int e, int) {
                    return e < 2 ? std::array{6.0 * e, 6.0 * (1 - e)}
                                 : std::array{5.0 + e, 5.0 + e};
                  }};
  for (const Mix& mix : {swap_of(6), close, swap_of(3)}) {
    for (const int rivals : {2, 6, 12}) {
      const Power three = power_in({mix, noises()[0], three_seeds(), rivals}, 500);
      EXPECT_GT(power_in({mix, noises()[0], default_seeds(), rivals}, 500).confirmed, three.found);
    }
  }
}

}  // namespace
}  // namespace posweep::analysis
