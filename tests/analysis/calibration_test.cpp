// Simulated sweeps of two sizes, whose true gaps are known. The tests that start with DISABLED_ are
// the whole grid: test_calibration.py runs them under --long.

#include <algorithm>
#include <functional>

#include "analysis/output/answer.h"
#include "analysis/statistics/interims.h"
#include "analysis/statistics/sample.h"
#include "support/files.h"
#include "support/process.h"
#include "support/random.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

constexpr double kNoise = 0.03;  // large beside the margin, so that "within" hides no false claim
constexpr double kMargin = 0.01;

/// Of an encoding, numbered from 0, among `count`.
using ByEncoding = double (*)(int encoding, int count);

double level(int /*encoding*/, int /*count*/) { return 0; }
double even(int /*encoding*/, int /*count*/) { return kNoise; }
double quiet(int /*encoding*/, int /*count*/) { return 3e-4; }
template <int Spreads, int Family = 1>
double steps(int encoding, int /*count*/) {
  const int family = encoding / Family;
  return Spreads * kNoise * family;
}

struct World {
  std::string name;
  ByEncoding from = level;  // the true loss at the small size
  ByEncoding to = level;
  ByEncoding noise = even;
  double noisier_at_from = 1;
  double correlation = 0;  // of one seed's noise at the two sizes
  std::function<double(RandomKey, int encoding)> draw = [](RandomKey key, int) {
    return key.normal();
  };
};

/// Mixes of ties and gaps.
std::vector<World> mixes() {
  return {
      {"no gaps"},
      {"gaps vanish", steps<10>, level},
      {"twos tie at the large size", steps<10>, steps<10, 2>},
      {"fives tie at the large size", steps<10>, steps<10, 5>},
      {"threes tie at the small size", steps<10, 3>, steps<10>},
      {"twos tie at both sizes", steps<10, 2>, steps<10, 2>},
      {"other twos tie at each size", steps<30, 2>,
       [](int e, int n) { return steps<30, 2>(e + 1, n); }},
      {"twos tie and change places", steps<10>,
       [](int e, int n) { return steps<10, 2>(e ^ 2, n); }},
      {"small gaps", steps<10>, [](int e, int) { return 0.05 * kNoise * e; }},
      {"twos tie, ends correlated", steps<3>, steps<10, 2>, even, 1, 0.7},
      {"twos tie, 3-fold noise", steps<30>, steps<30, 2>,
       [](int e, int) { return kNoise * (1 + (2 * (e % 2))); }},
      {"gaps vanish, 20-fold noise", steps<300>, level,
       [](int e, int n) { return kNoise * std::pow(20, e / (n - 1.0)); }},
      {"gaps vanish, one noisy", steps<300>, level,
       [](int e, int n) { return kNoise * (e == n / 2 ? 10 : 1); }},
      {"threes tie, each with one noisy", steps<300>, steps<300, 3>,
       [](int e, int) { return kNoise * (e % 3 == 1 ? 10 : 1); }},
      {"gaps shrink to the margin", steps<10>, [](int e, int) { return kMargin * (e % 2); }, quiet},
      {"gaps at the margin", [](int e, int) { return kMargin * (e % 2); },
       [](int e, int) { return kMargin * (e % 2); }, quiet},
      {"gaps just inside the margin", [](int e, int) { return 0.9 * kMargin * (e % 2); },
       [](int e, int) { return 0.9 * kMargin * (e % 2); }, quiet},
      {"twos tie, only the large size quiet", steps<10, 2>, steps<10, 2>, quiet, 100}};
}

struct Design {
  int encodings = 4;
  int seeds = 3;
  bool paired = true;
  double missing = 0;  // the share of runs
  Correction correction = Correction::fdr;
  int fewest = 0;  // seeds, where more are added as a sweep adds them
};

std::vector<analysis::Run> draw_runs(const World& world, const Design& design, RandomKey key) {
  std::vector<analysis::Run> made;
  for (int e = 0; e < design.encodings; ++e) {
    for (int seed = 0; seed < design.seeds; ++seed) {
      const RandomKey own = key.with(e).with(seed);
      const double first = world.draw(own.with(0), e);
      const double last =
          (world.correlation * first) +
          (std::sqrt(1 - std::pow(world.correlation, 2)) * world.draw(own.with(1), e));
      const double shared = 3 + (design.paired ? 0.05 * key.with("seed").normal(seed) : 0);
      const double noise = world.noise(e, design.encodings);
      const std::array losses = {
          shared + world.from(e, design.encodings) + (noise * world.noisier_at_from * first),
          shared + world.to(e, design.encodings) + (noise * last)};
      for (std::size_t size = 0; size < 2; ++size) {
        if (own.with("missing").uniform(static_cast<int>(size)) >= design.missing) {
          made.push_back({.grid_point = {{size}},
                          .encoding = static_cast<std::size_t>(e),
                          .seed = std::to_string(seed),
                          .loss = losses.at(size)});
        }
      }
    }
  }
  return made;
}

/// `trained` gets the number of runs that it took.
std::vector<PairVerdict> simulate(const World& world, const Design& design, RandomKey key,
                                  std::size_t* trained = nullptr) {
  SweepNames names;
  names.levels.values.fill({""});
  names.levels[Axis::size] = {"1m", "9m"};
  for (int e = 0; e < design.encodings; ++e) {
    names.encodings.push_back(std::to_string(e));
  }
  const LevelPair level_pair{.to = {{1}}};
  const ReportOptions options{.margin = kMargin, .correction = design.correction};
  const std::vector<int> interims =
      interims_between(design.fewest > 0 ? design.fewest : design.seeds, design.seeds);
  const std::vector<analysis::Run> all = draw_runs(world, design, key);
  std::vector<analysis::Run> made;
  std::set<std::pair<GridPoint, std::size_t>> open;
  for (int before = 0; const int seeds : interims) {
    for (analysis::Run run : all) {
      if (const int seed = std::stoi(run.seed);
          seed >= before && seed < seeds &&
          (before == 0 || open.contains({run.grid_point, run.encoding}))) {
        run.interims = interims;
        made.push_back(run);
      }
    }
    before = seeds;
    open = seeds == design.seeds ? open
                                 : cells_to_extend({names, made, true}, level_pair, options, seeds);
    if (open.empty()) {
      break;
    }
  }
  if (trained != nullptr) {
    *trained += made.size();
  }
  return decide({names, std::move(made), design.paired}, level_pair, options);
}

/// Whether all that `verdict` claims is so, of true gaps `from` and `to`.
bool is_true(Verdict verdict, double from, double to) {
  const auto within = [](double gap) { return std::abs(gap) < kMargin * (1 - 1e-9); };
  switch (verdict) {
    case Verdict::holds:
      return from * to > 0;
    case Verdict::reverses:
      return from * to < 0;
    case Verdict::fades:
      return from != 0 && from != to && within(to);
    case Verdict::emerges:
      return to != 0 && from != to && within(from);
    case Verdict::tie:
      return within(from) && within(to);
    default:
      return true;
  }
}

/// By name, shares of the sweeps.
using Rates = std::map<std::string, double>;

void add_sweep(const std::vector<PairVerdict>& pairs, const World& world, int encodings,
               double share, Rates& rates) {
  std::map<Verdict, double> wrong;
  bool any_changes = false;
  bool all_stay = true;
  for (const PairVerdict& pair : pairs) {
    const auto gap = [&](ByEncoding loss) {
      return loss(static_cast<int>(pair.a), encodings) - loss(static_cast<int>(pair.b), encodings);
    };
    const auto so = [&](Verdict verdict) {
      return is_true(verdict, gap(world.from), gap(world.to));
    };
    wrong[pair.verdict] += so(pair.verdict) ? 0 : 1;
    any_changes = any_changes || so(Verdict::fades) || so(Verdict::emerges);
    all_stay = all_stay && (so(Verdict::holds) || so(Verdict::tie));
  }
  const std::string answer = conclusion(pairs);
  const bool misleads =
      (answer == "No" && wrong[Verdict::reverses] == count_of(pairs, Verdict::reverses)) ||
      (answer.starts_with("Not wholly") && !any_changes) || (answer == "Yes" && !all_stay) ||
      (answer.starts_with("There is no") && wrong[Verdict::tie] > 0);
  const auto add = [&](const char* name, bool event) { rates[name] += event ? share : 0; };
  add("reverses", wrong[Verdict::reverses] > 0);
  add("fades or emerges", wrong[Verdict::fades] + wrong[Verdict::emerges] > 0);
  add("tie", wrong[Verdict::tie] > 0);
  add("headline", misleads);
  add("any holds", wrong[Verdict::holds] > 0);
  rates["share of holds"] +=
      share * wrong[Verdict::holds] / std::max(1, count_of(pairs, Verdict::holds));
}

std::string describe(const World& world, const Design& design) {
  return fmt::format("{}; {} encodings; {}{} seeds; {}; {:.0f}% missing", world.name,
                     design.encodings,
                     design.fewest > 0 ? fmt::format("{} to ", design.fewest) : "", design.seeds,
                     design.paired ? "paired" : "unpaired", 100 * design.missing);
}

Rates false_rates(const World& world, const Design& design, int sweeps) {
  const std::string name = describe(world, design);
  Rates rates;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    add_sweep(simulate(world, design, RandomKey(sweep).with(name)), world, design.encodings,
              1.0 / sweeps, rates);
  }
  fmt::print("{}", name);
  for (const auto& [kind, rate] : rates) {
    fmt::print("; {} {:.1f}%", kind, 100 * rate);
  }
  fmt::print("\n");
  return rates;
}

/// Three standard errors of a rate that was measured on `sweeps` sweeps.
double reach(double rate, int sweeps) { return 3 * std::sqrt(rate * (1 - rate) / sweeps); }

void expect_control(const World& world, const Design& design, int sweeps) {
  for (const auto& [kind, rate] : false_rates(world, design, sweeps)) {
    if (kind != "any holds" || design.correction == Correction::holm) {
      EXPECT_LE(rate, kAlpha + reach(kAlpha, sweeps)) << kind << ": " << describe(world, design);
    }
  }
}

/// Encodings 0 and 1 are 6 standard deviations apart and swap; the others follow `Tenths` / 10
/// apart.
template <int Tenths>
World planted() {
  static constexpr ByEncoding kFrom = [](int e, int) {
    return e == 0 ? 0 : kNoise * (6 + (0.1 * Tenths * (e - 1)));
  };
  return {fmt::format("one reversal, the others {} apart", Tenths / 10.0), kFrom,
          [](int e, int n) { return kFrom(e < 2 ? 1 - e : e, n); }};
}

/// How often encodings 0 and 1 reverse, and how often they are clear at both ends with opposite
/// signs.
std::pair<double, double> power(const World& world, const Design& design, int sweeps) {
  double found = 0;
  double clear = 0;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    const PairVerdict pair = simulate(world, design, RandomKey(sweep).with(world.name))[0];
    found += pair.verdict == Verdict::reverses ? 1.0 / sweeps : 0;
    clear +=
        pair.from.clear() && pair.to.clear() && pair.to.gap.estimate.value > 0 ? 1.0 / sweeps : 0;
  }
  fmt::print("{}; found {:.1f}%; clear at both ends {:.1f}%\n", describe(world, design),
             100 * found, 100 * clear);
  return {found, clear};
}

TEST(Calibration, NoMixOfTiesAndGapsGivesManyFalseVerdicts) {
  for (const World& world : mixes()) {
    expect_control(world, {.encodings = 4}, 2000);
    expect_control(world, {.encodings = 10}, 600);
    expect_control(world, {.encodings = 6, .seeds = 5, .paired = false, .missing = 0.25}, 600);
  }
  expect_control(mixes()[3], {.encodings = 20}, 600);
}

TEST(Calibration, AddingSeedsWhilePairsAreOpenKeepsTheRates) {
  for (const World& world : mixes()) {
    expect_control(world, {.encodings = 4, .seeds = 16, .fewest = 3}, 500);
  }
}

/// The share of 16 fixed seeds' runs that it takes to reach their verdicts, for eight encodings of
/// which two pairs are `Tenths` of one run's standard deviation apart.
template <int Tenths>
double share_of_runs() {
  static constexpr ByEncoding kLoss = [](int e, int) {
    return kNoise * (e == 1 || e == 5 ? (12.0 * (e - 1)) + (Tenths / 10.0) : 12.0 * e);
  };
  constexpr int kSweeps = 200;
  std::size_t trained = 0;
  double same = 0;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    const World world{"two close pairs", kLoss, kLoss};
    const auto fixed = simulate(world, {8, 16}, RandomKey(sweep));
    const auto added =
        simulate(world, {.encodings = 8, .seeds = 16, .fewest = 3}, RandomKey(sweep), &trained);
    for (std::size_t i = 0; i < fixed.size(); ++i) {
      same += fixed[i].verdict == added[i].verdict ? 1.0 / (kSweeps * 28) : 0;
    }
  }
  const double share = static_cast<double>(trained) / (kSweeps * 8 * 2 * 16);
  fmt::print("{} apart: {:.1f}% of the verdicts agree, from {:.1f}% of the runs\n", Tenths / 10.0,
             100 * same, 100 * share);
  EXPECT_GT(same, 0.98);
  return share;
}

TEST(Calibration, AddedSeedsGiveTheDecisionsOfSixteenFromHalfTheRuns) {
  EXPECT_LE(share_of_runs<30>(), 0.5);
  EXPECT_LE(share_of_runs<20>(), 0.5);
  // These pairs need most of their 16 seeds, which for four of eight encodings is half already.
  EXPECT_LE(share_of_runs<15>(), (16 + 3) / 32.0);
}

TEST(Calibration, APlainFadeIsStillFound) {
  const World world{"fade", steps<1>, level, [](int, int) { return 2e-3; }};
  double found = 0;
  double suggested = 0;
  for (int sweep = 0; sweep < 500; ++sweep) {
    for (const PairVerdict& pair : simulate(world, {6, 5}, RandomKey(sweep))) {
      found += pair.verdict == Verdict::fades ? 1 : 0;
      suggested += pair.from.clear() && pair.to.within() ? 1 : 0;
    }
  }
  fmt::print("fades: {} of {} pairs that are clear, then within the margin\n", found, suggested);
  EXPECT_GT(found, std::max(1000.0, 0.99 * suggested));
}

TEST(Calibration, HolmAlsoBoundsAnyFalseHolds) {
  expect_control(mixes()[3], {.encodings = 10, .correction = Correction::holm}, 2000);
}

TEST(Calibration, CorrectingReversalsOnTheirOwnCostsNoPower) {
  for (const int encodings : {4, 10}) {
    for (const World& world : {planted<10>(), planted<30>()}) {
      const auto [found, clear] = power(world, {encodings}, 1000);
      EXPECT_GE(found, std::max(0.75, clear));
    }
  }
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
    for (World world : {mixes()[1], mixes()[2], mixes()[3]}) {
      world.name += ", noise of " + record;
      world.draw = [&values, centre = mean(values), std_dev = standard_deviation(values)](
                       RandomKey key, int) {
        return (values[static_cast<std::size_t>(key.below(std::ssize(values)))] - centre) / std_dev;
      };
      expect_control(world, {.encodings = 10}, 2000);
    }
  }
}

TEST(Calibration, DISABLED_WholeGrid) {
  for (const World& world : mixes()) {
    for (const auto& [encodings, sweeps] : {std::pair(4, 5000), {10, 2000}, {20, 1000}}) {
      for (const bool paired : {true, false}) {
        expect_control(world, {encodings, 3, paired}, sweeps);
        expect_control(world, {encodings, 5, paired, 0.25}, sweeps);
        expect_control(world, {encodings, 10, paired}, sweeps);
      }
    }
  }
}

TEST(Calibration, DISABLED_AddedSeeds) {
  for (const World& world : mixes()) {
    for (const auto& [encodings, sweeps] : {std::pair(4, 4000), {10, 1000}, {20, 300}}) {
      expect_control(world, {.encodings = encodings, .seeds = 16, .fewest = 3}, sweeps);
    }
  }
}

/// One noisy encoding among quiet ones comes nearest to the bound, so it is measured closely.
TEST(Calibration, DISABLED_OneNoisyEncoding) {
  for (const ByEncoding noise : std::initializer_list<ByEncoding>{
           [](int e, int n) { return kNoise * (e == n / 2 ? 3 : 1); },
           [](int e, int n) { return kNoise * (e == n / 2 ? 5 : 1); },
           [](int e, int n) { return kNoise * (e == n / 2 ? 10 : 1); },
           [](int e, int n) { return kNoise * (e == n / 2 ? 50 : 1); }}) {
    const World world{fmt::format("gaps vanish, one {:.0f} times as noisy", noise(1, 2) / kNoise),
                      steps<3000>, level, noise};
    for (const Design design : {Design{4}, {4, 3, false}, {4, 5, false}, {4, 10}, {6, 3, false}}) {
      expect_control(world, design, 40'000);
    }
  }
}

TEST(Calibration, DISABLED_ThreeTieAndOneOfThemIsNoisy) {
  for (const Design design : {Design{4}, {4, 3, false}, {4, 10}}) {
    expect_control(mixes().at(13), design, 100'000);
  }
}

TEST(Calibration, DISABLED_Power) {
  constexpr int kSweeps = 2000;
  const auto expect_no_loss = [](const World& world, const Design& design) {
    const auto [found, clear] = power(world, design, kSweeps);
    EXPECT_GE(found, clear - reach(std::min(1.0, (found + clear) / 2), kSweeps) - 1e-9)
        << describe(world, design);
  };
  const World swaps{"all twos swap", steps<6>, [](int e, int n) { return steps<6>(e ^ 1, n); }};
  for (const int encodings : {4, 10, 20}) {
    for (const World& world : {planted<5>(), planted<10>(), planted<30>(), planted<60>()}) {
      expect_no_loss(world, {encodings});
      expect_no_loss(world, {encodings, 5});
    }
    expect_no_loss(swaps, {encodings, 5});
    if (encodings < 20) {
      expect_no_loss(swaps, {encodings});
    } else {  // A loss that the manual states: of ten such swaps, one often looks like a tie.
      EXPECT_GE(power(swaps, {encodings}, kSweeps).first, 0.84);
    }
    expect_no_loss(planted<60>(), {encodings, 3, false});
    expect_no_loss(swaps, {encodings, 3, false});
    // Three unpaired seeds cannot tell these gaps from ties, which is what the caution is for.
    for (const World& world : {planted<5>(), planted<10>(), planted<30>()}) {
      EXPECT_GE(power(world, {encodings, 3, false}, kSweeps).first, 0.93);
    }
  }
}

/// The limits that docs/verdicts.md states: the t-test needs noise that is roughly normal.
TEST(Calibration, DISABLED_NoiseThatIsNotNormal) {
  World two_states{"one encoding lands in either of two states", steps<300>, level};
  two_states.draw = [](RandomKey key, int encoding) {
    return key.normal() + (encoding != 2 ? 0 : key.with("state").uniform() < 0.5 ? -10 : 10);
  };
  World skewed{"log-normal noise, 100-fold", steps<3000>, level,
               [](int e, int n) { return kNoise * std::pow(100, e / (n - 1.0)); }};
  skewed.draw = [](RandomKey key, int) { return std::exp(key.normal()) - std::exp(0.5); };
  for (const World& world : {two_states, skewed}) {
    for (const int seeds : {3, 5, 10}) {
      const double rate = false_rates(world, {6, seeds}, 4000).at("reverses");
      EXPECT_TRUE(seeds > 3 || rate > kAlpha) << "the manual overstates this limit";
    }
  }
}

}  // namespace
}  // namespace posweep::analysis
