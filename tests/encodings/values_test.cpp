// Published values, and precision far into a window.

#include <ATen/ops/eye.h>

#include <cmath>
#include <numeric>
#include <set>

#include "tests/encodings/fixture.h"
#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/library/kernels.h"

namespace posweep::testing {
namespace {

/// The angle of each pair at position 1.
at::Tensor frequencies(const Rotation& rotation) {
  return rotation.query_sin[0][1].atan2(rotation.query_cos[0][1]);
}

/// The distances from 0 in `direction` at which T5's bias changes, up to 300.
std::vector<std::int64_t> bucket_starts(const Alone& t5, std::int64_t direction) {
  const at::Tensor bias = direction > 0 ? t5.bias(0, 300)[0] : t5.bias(-300, 0)[0].flip(0);
  const at::Tensor starts = bias.diff().nonzero().flatten() + 1;
  return {starts.const_data_ptr<std::int64_t>(),
          starts.const_data_ptr<std::int64_t>() + starts.numel()};
}

TEST(Sinusoidal, FollowsEachConvention) {
  const Alone vaswani("sinusoidal", {.width = 4});
  EXPECT_TRUE(near(vaswani.vectors(vaswani.context(2))[0][1],
                   numbers({0.841471, 0.540302, 0.010000, 0.999950}), 1e-6));
  const Alone fairseq("{type: sinusoidal, convention: fairseq}", {.width = 5, .heads = 1});
  EXPECT_TRUE(near(fairseq.vectors(fairseq.context(2))[0][1],
                   numbers({std::sin(3), std::sin(3e-4), std::cos(3), std::cos(3e-4), 0}), 1e-7));
}

TEST(Rope, NtkRaisesTheBase) {
  const ModelShape shape{.width = 64, .heads = 1};
  const at::Tensor scaled =
      frequencies(Alone("{type: rope, scaling: ntk, factor: 4}", shape).rotation(2));
  EXPECT_NEAR(std::pow(scaled[1].item<double>(), -32), 41829.37, 0.01);
}

TEST(Rope, YarnSlowsPairs8To21AndLengthensAll) {
  const ModelShape shape{.width = 64, .heads = 1, .train_length = 2048};
  const Rotation yarn = Alone("{type: rope, scaling: yarn, factor: 4}", shape).rotation(2);
  const at::Tensor ramp = ((at::arange(32, at::kDouble) - 8) / 13).clamp(0, 1);
  EXPECT_TRUE(near(frequencies(yarn) / frequencies(Alone("rope", shape).rotation(2)),
                   1 - ramp + ramp / 4, 1e-12));
  EXPECT_NEAR(yarn.query_cos[0][0][5].item<double>(), 1.138629, 1e-6);
}

TEST(Rope, ScalingForEvaluationLeavesTrainingWindowsExactlyAlone) {
  const Alone plain("rope");
  for (const std::string scaling : {"linear", "ntk", "dynamic", "yarn", "llama3"}) {
    for (const char* options : {"}", ", factor: 4, eval_only: true}"}) {
      const Alone scaled("{type: rope, scaling: " + scaling + options);
      EXPECT_TRUE(scaled.rotation(128).key_sin.equal(plain.rotation(128).key_sin)) << scaling;
      EXPECT_FALSE(scaled.rotation(129).key_sin.equal(plain.rotation(129).key_sin)) << scaling;
    }
  }
}

TEST(Rope, KeepingNoFrequencyTurnsNothing) {
  EXPECT_EQ(Alone("{type: rope, keep: 0}").rotation(9).query_sin.abs().max().item<double>(), 0);
}

TEST(Alibi, HasThePublishedSlopes) {
  const auto exponents = [](std::int64_t heads) {
    return Alone("alibi", {.width = heads, .heads = heads}).bias(1, 1).flatten().neg().log2().neg();
  };
  EXPECT_TRUE(near(exponents(3), numbers({4, 8, 2}), 1e-12));
  EXPECT_TRUE(near(exponents(4), numbers({2, 4, 6, 8}), 1e-12));
  EXPECT_TRUE(near(exponents(6), numbers({2, 4, 6, 8, 1, 3}), 1e-12));
  EXPECT_TRUE(near(exponents(8), numbers({1, 2, 3, 4, 5, 6, 7, 8}), 1e-12));
  EXPECT_TRUE(near(exponents(12), numbers({1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5}), 1e-12));
  EXPECT_TRUE(
      near(Alone("{type: alibi, learned: true}").bias(0, 9), Alone("alibi").bias(0, 9), 1e-6));
}

TEST(Alibi, IsAddedAfterTheScoresAreScaled) {
  constexpr std::int64_t kLength = 16;
  const at::Tensor places = at::arange(kLength, at::kDouble);
  const at::Tensor distances = places.unsqueeze(1) - places;
  const at::Tensor weights = (distances / -4).exp().tril();
  for (const std::int64_t width : {16, 64}) {
    const at::Tensor qkv = at::zeros({1, kLength, 3, 1, width});
    qkv[0].select(1, 2).select(1, 0).copy_(at::eye(kLength, width));
    const Alone alibi("{type: alibi, slope: 0.25}", {.width = width, .heads = 1});
    for (const bool fused : {true, false}) {
      const auto kernels =
          fused ? fused_kernels(at::kCPU, at::kFloat) : std::make_unique<Kernels>();
      const at::Tensor output = kernels->attention(
          {.qkv = qkv, .scale = 1 / std::sqrt(width), .bias = alibi.bias(0, kLength - 1)});
      EXPECT_TRUE(near(output[0].slice(1, 0, kLength), weights / weights.sum(1, true), 1e-6));
    }
  }
}

TEST(T5, BucketsStartAtTheKnownDistances) {
  const std::vector<std::int64_t> causal = {1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                            12, 13, 14, 15, 16, 19, 21, 24, 27, 31, 35,
                                            40, 46, 52, 59, 67, 77, 87, 99, 113};
  EXPECT_EQ(bucket_starts(Alone("t5"), 1), causal);
  const Alone both("t5", {.causal = false});
  const std::vector<std::int64_t> each = {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91};
  EXPECT_EQ(bucket_starts(both, 1), each);
  EXPECT_EQ(bucket_starts(both, -1), each);
  EXPECT_FALSE(both.bias(5, 5).equal(both.bias(-5, -5)));
}

TEST(Kerple, PutsItsParametersBackInRange) {
  const Alone kerple("{type: kerple, kernel: power}", {.heads = 2});
  for (const auto& slot : kerple.parameters) {
    slot->tensor.copy_(numbers({-1, 3}));
  }
  kerple.encoding->constrain();
  EXPECT_TRUE(near(kerple.bias(4, 4).flatten(), numbers({-0.01 * std::pow(4, 0.01), -48}), 1e-6));
}

TEST(Fox, WithAConstantGateIsAlibiEvenFarIntoAWindow) {
  constexpr std::int64_t kLength = 32768;
  const Alone fox("{type: fox, init_std: 0}", {.width = 1, .heads = 1});
  const auto terms = fox.encoding->score_terms(at::zeros({1, kLength, 1}), 1, fox.context(kLength));
  const at::Tensor sums = std::get<KeyDecay>(terms.at(0)).sums.flatten();
  EXPECT_TRUE(
      near(sums[-1] - sums.slice(0, -16), at::arange(-15, 1, at::kDouble) * std::log(2), 1e-6));
}

TEST(Xpos, StaysFiniteUpToItsLongestWindow) {
  const Alone xpos("{type: xpos, scale_base: 4}", {.width = 16, .heads = 1});
  const std::int64_t length = *xpos.encoding->longest_input();
  const CpuKernels own;
  const Kernels plain;
  const LibraryKernels library(at::kBFloat16, {});
  for (const Kernels* kernels : std::initializer_list<const Kernels*>{&own, &plain, &library}) {
    const at::Tensor qkv = (at::zeros({1, length, 3, 1, 16}) + 5).requires_grad_();
    const at::Tensor output =
        kernels->attention({.qkv = kernels->for_product(qkv), .rotation = xpos.rotation(length)});
    output.sum().backward();
    EXPECT_TRUE(output.isfinite().all().item<bool>() && qkv.grad().isfinite().all().item<bool>());
  }
}

TEST(UnderBf16, AnglesAreRightUpToPosition32768) {
  constexpr std::int64_t kLength = 32769;
  const ModelShape shape{.width = 4, .heads = 1};
  const at::Tensor angles = at::arange(kLength, at::kDouble).unsqueeze(1) * numbers({1, 0.01});
  const Alone rope("rope", shape);
  const Rotation before = rope.rotation(128);
  const at::Tensor x = numbers({1, 1, 0, 0}).to(at::kBFloat16).expand({1, 1, kLength, 4});
  const at::Tensor turned = rotate({x, x}, rope.rotation(kLength)).keys[0][0];
  EXPECT_TRUE(near(turned.slice(1, 0, 2), angles.cos(), 1e-2));
  EXPECT_TRUE(near(turned.slice(1, 2), angles.sin(), 1e-2));
  EXPECT_FALSE(turned[256].equal(turned[257]));
  EXPECT_TRUE(rope.rotation(128).key_sin.equal(before.key_sin));

  const Alone sinusoidal("sinusoidal", shape);
  const at::Tensor waves = sinusoidal.vectors(sinusoidal.context(kLength), 1, at::kBFloat16)[0];
  EXPECT_TRUE(near(waves.slice(1, 0, 4, 2), angles.sin(), 1e-2));
  EXPECT_TRUE(near(waves.slice(1, 1, 4, 2), angles.cos(), 1e-2));
}

TEST(UnderBf16, AlibiTellsTheNearest64KeysApartAtLength8192) {
  constexpr std::int64_t kLength = 8192;
  constexpr double kSlope = 0.05;
  // Key j has the value e_(j mod 64), so the output lists the weights by distance.
  const at::Tensor qkv = at::zeros({1, kLength, 3, 1, 64}, at::kBFloat16);
  qkv[0].select(1, 2).select(1, 0).copy_(at::eye(64).repeat({kLength / 64, 1}));
  const Alone alibi("{type: alibi, slope: 0.05}", {.heads = 1});
  const at::Tensor output =
      LibraryKernels(at::kBFloat16, {}).attention({.qkv = qkv, .bias = alibi.bias(0, kLength - 1)});
  const at::Tensor expected = (at::arange(64, at::kDouble) * kSlope).softmax(0);
  for (const std::int64_t query : {63, 4095, 8191}) {
    const at::Tensor weights = output[0][query].to(at::kDouble);
    EXPECT_GT(weights.diff().min().item<double>(), 0) << query;
    // The bias may be off by 1% of 63 slopes.
    EXPECT_TRUE(near(weights.log(), expected.log(), 0.63 * kSlope)) << query;
  }
}

/// Row p of its table is p, so that its vectors show the positions.
Alone counting_table(const std::string& options) {
  Alone learned("{type: learned, " + options + "}", {.width = 1, .heads = 1, .train_length = 4});
  const at::Tensor table = learned.parameters[0]->tensor;
  table.copy_(at::arange(table.size(0)).unsqueeze(1));
  return learned;
}

TEST(Positions, ARandomStartGoesByTheSampleAndIsZeroInEvaluation) {
  const Alone learned = counting_table("positions: random_start, max_position: 9");
  std::vector<std::int64_t> samples(200);
  std::iota(samples.begin(), samples.end(), 0);
  EncodingContext context = learned.context(4);
  context.sample_ids = samples;
  EXPECT_TRUE(near(learned.vectors(context, 200)[7].flatten(), numbers({0, 1, 2, 3}), 0));
  context.training = true;
  const at::Tensor positions = learned.vectors(context, 200).squeeze(2);
  EXPECT_TRUE(positions.diff().eq(1).all().item<bool>());
  EXPECT_EQ(positions.min().item<double>(), 0);
  EXPECT_EQ(positions.max().item<double>(), 9);
  context.sample_ids = std::span(samples).subspan(50);
  EXPECT_TRUE(learned.vectors(context, 150).squeeze(2).equal(positions.slice(0, 50)));
  EXPECT_EQ(learned.encoding->longest_input(), 10);
}

TEST(Positions, RandomizedOnesRiseAndEverySetIsAsLikely) {
  const Alone learned = counting_table("positions: randomized, max_position: 5");
  EncodingContext context = learned.context(4);
  std::multiset<double> sets;
  for (std::int64_t step = 0; step < 1500; ++step) {
    context.random = RandomKey(step);
    const at::Tensor positions = learned.vectors(context).flatten();
    ASSERT_GT(positions.diff().min().item<double>(), 0);
    sets.insert(positions.exp2().sum().item<double>());
  }
  EXPECT_EQ(std::set(sets.begin(), sets.end()).size(), 15U);
  for (const double set : sets) {
    ASSERT_NEAR(static_cast<double>(sets.count(set)), 100, 40);  // four standard deviations
  }
}

TEST(Positions, EveryEncodingGetsTheSameDraw) {
  const std::string options = "positions: randomized, max_position: 99";
  const Alone learned = counting_table(options);
  const at::Tensor sines = learned.vectors(learned.context(4)).flatten().sin();
  const Alone sinusoidal("{type: sinusoidal, " + options + "}", {.train_length = 4});
  EXPECT_TRUE(near(sinusoidal.vectors(sinusoidal.context(4))[0].select(1, 0), sines, 1e-6));
  const Alone rope("{type: rope, " + options + "}", {.train_length = 4});
  EXPECT_TRUE(near(rope.rotation(4).key_sin[0].select(1, 0), sines, 1e-6));
}

TEST(Positions, RandomizedOnesKeepTheSpacingOfTrainingOnShortInputs) {
  const Alone learned = counting_table("positions: randomized, max_position: 99");
  EXPECT_TRUE(near(learned.vectors(learned.context(2)).flatten(),
                   learned.vectors(learned.context(4)).flatten().narrow(0, 0, 2), 0));
}

TEST(Learned, StretchesItsTableOnlyWhenAsked) {
  const Alone stretched = counting_table("interpolate: true");
  EXPECT_TRUE(near(stretched.vectors(stretched.context(7)).flatten(),
                   numbers({0, 0.5, 1, 1.5, 2, 2.5, 3}), 0));
  EXPECT_FALSE(stretched.encoding->longest_input());
  const Alone plain = counting_table("interpolate: false");
  EXPECT_EQ(plain.encoding->longest_input(), 4);
  EXPECT_ANY_THROW(plain.vectors(plain.context(5)));
}

}  // namespace
}  // namespace posweep::testing
