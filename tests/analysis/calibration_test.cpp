// Simulated sweeps of 3 sizes and 3 seeds, whose true gaps are known.

#include <algorithm>
#include <functional>

#include "support/random.h"
#include "tests/analysis/fixture.h"

namespace posweep::analysis {
namespace {

constexpr int kSweeps = 2000;
// 5%, and three standard errors of a rate measured on that many sweeps.
const double kMostFalse = kAlpha + (3 * std::sqrt(kAlpha * (1 - kAlpha) / kSweeps));
constexpr std::size_t kLarge = 2;

using ByCell = std::function<double(double encoding, std::size_t size)>;

struct World {
  ByCell loss;
  ByCell noise;
  bool paired = true;
  ReportOptions options;
};

class Calibration : public ::testing::TestWithParam<int> {
 protected:
  static double encodings() { return GetParam(); }

  static Results simulate(const World& world, RandomKey key) {
    std::vector<analysis::Run> made;
    std::vector<std::string> names;
    for (int encoding = 0; encoding < GetParam(); ++encoding) {
      names.push_back(std::to_string(encoding));
      for (int draw = 0; draw < 9; ++draw) {
        const auto size = static_cast<std::size_t>(draw / 3);
        const double shared = world.paired ? 0.05 * key.with("seed").normal(draw) : 0;
        made.push_back({.place = {{size}},
                        .encoding = names.size() - 1,
                        .seed = std::to_string(draw % 3),
                        .loss = 3 + shared + world.loss(encoding, size) +
                                (world.noise(encoding, size) * key.with(encoding).normal(draw))});
      }
    }
    SweepNames grid{.encodings = names};
    grid.levels.values.fill({""});
    grid.levels[Axis::size] = {"1m", "3m", "9m"};
    return {grid, std::move(made), world.paired};
  }

  /// The share of sweeps in which `event` holds for some pair, from the first size to the last.
  static double rate(const char* name, const World& world,
                     const std::function<bool(const PairVerdict&)>& event) {
    double count = 0;
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      const Results results = simulate(world, RandomKey(sweep).with(name));
      const auto pairs = decide(results, {.to = {{kLarge}}}, world.options);
      count += std::ranges::any_of(pairs, event) ? 1 : 0;
    }
    fmt::print("{}, {} encodings: {:.1f}%\n", name, GetParam(), 100 * count / kSweeps);
    return count / kSweeps;
  }

  /// Gaps that are plain at the small sizes, and none at the large one.
  static World vanishing(ByCell noise) {
    return {[](double encoding, std::size_t size) { return size == kLarge ? 0 : 10 * encoding; },
            std::move(noise)};
  }

  static ByCell even(double noise) {
    return [=](double, std::size_t) { return noise; };
  }

  /// 20-fold between encodings, and 2-fold between sizes.
  static ByCell uneven(double least) {
    return [=](double encoding, std::size_t size) {
      return least * std::pow(20, encoding / (encodings() - 1)) * (size == kLarge ? 2 : 1);
    };
  }

  static bool claims_a_gap(const PairVerdict& pair) {
    return pair.verdict == Verdict::holds || pair.verdict == Verdict::reverses;
  }
};

// The noise is large beside the margin, so that "within the margin" hides no false claim.
TEST_P(Calibration, NoTrueGapIsSeldomCalledClear) {
  EXPECT_LE(rate("no gaps", vanishing(even(0.1)), claims_a_gap), kMostFalse);
  EXPECT_LE(rate("no gaps, uneven noise", vanishing(uneven(0.02)), claims_a_gap), kMostFalse);
  const ByCell one_noisy = [](double encoding, std::size_t size) {
    return (encoding == 0 ? 0.4 : 0.02) * (size == kLarge ? 1 : 2);
  };
  EXPECT_LE(rate("no gaps, one noisy encoding", vanishing(one_noisy), claims_a_gap), kMostFalse);
}

TEST_P(Calibration, NorIsItWithoutPairing) {
  World world = vanishing(even(0.1));
  world.paired = false;
  EXPECT_LE(rate("unpaired, no gaps", world, claims_a_gap), kMostFalse);
  world.noise = uneven(0.02);
  EXPECT_LE(rate("unpaired, no gaps, uneven noise", world, claims_a_gap), kMostFalse);
}

TEST_P(Calibration, AGapAtTheMarginIsSeldomCalledWithinIt) {
  // Half of the encodings are a margin behind the others, among which there are true ties.
  const ByCell halves = [](double encoding, std::size_t) { return 0.01 * std::fmod(encoding, 2); };
  const auto false_claim = [](const PairVerdict& pair) {
    return pair.a % 2 != pair.b % 2 && (pair.from.within() || pair.to.within());
  };
  EXPECT_LE(rate("at the margin", {halves, even(1e-4)}, false_claim), kMostFalse);
  EXPECT_LE(rate("at the margin, uneven noise", {halves, uneven(1e-4)}, false_claim), kMostFalse);
}

TEST_P(Calibration, APlantedReversalIsFound) {
  // Encodings 0 and 1 are 6 standard deviations apart and swap; the others follow 3 apart.
  constexpr double kNoise = 0.01;
  const ByCell loss = [](double encoding, std::size_t size) {
    const double place = encoding < 2 && size == kLarge ? 1 - encoding : encoding;
    return kNoise * (place == 0 ? 0 : 3 + (3 * place));
  };
  EXPECT_GE(rate("planted reversal", {loss, even(kNoise)},
                 [](const PairVerdict& pair) {
                   return pair.b == 1 && pair.verdict == Verdict::reverses;
                 }),
            0.7);
}

TEST_P(Calibration, HolmBoundsAnyFalseClaimAmongTrueOnes) {
  const World world{[](double encoding, std::size_t) { return 10 * std::fmod(encoding, 2); },
                    even(0.1),
                    true,
                    {.correction = Correction::holm}};
  EXPECT_LE(
      rate("holm, half of the gaps real", world,
           [](const PairVerdict& pair) { return pair.a % 2 == pair.b % 2 && pair.to.clear(); }),
      kMostFalse);
}

INSTANTIATE_TEST_SUITE_P(Encodings, Calibration, ::testing::Values(4, 6, 20),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace posweep::analysis
