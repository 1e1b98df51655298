// The back ends of a CPU, ours on every instruction set.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/randn.h>
#include <hwy/highway.h>

#include <bit>

#include "tests/trainer/kernel_cases.h"
#include "tests/trainer/rig.h"
#include "trainer/kernels/cpu/bf16.h"
#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/library/kernels.h"

namespace posweep::testing {
namespace {

std::vector<BackEnd> back_ends() {
  std::vector<BackEnd> all = {
      {.name = "reference",
       .open = [] { return std::make_unique<Kernels>(); },
       .biased = AttentionKernel::chunked},
      {.name = "library",
       .open = [] { return std::make_unique<LibraryKernels>(at::kFloat, DeviceKernels()); },
       .biased = AttentionKernel::cpu_flash}};
  // Last, and the best one last of all, since the choice outlasts a test.
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const std::int64_t target : std::vector(targets.rbegin(), targets.rend())) {
    all.push_back({hwy::TargetName(target), [target] {
                     hwy::SetSupportedTargetsForTest(target);
                     return std::make_unique<CpuKernels>();
                   }});
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(Cpu, EveryBackEnd, ::testing::ValuesIn(back_ends()),
                         [](const auto& given) { return given.param.name; });

class Simd : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  at::Tensor normal(at::IntArrayRef shape) { return at::randn(shape, generator_); }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + RandomKey(7).below(high - low + 1, draws_++);
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  std::int64_t draws_ = 0;
};

TEST_P(Simd, AttentionSurvivesHugeScoresAndPassesOnNaN) {
  const at::Tensor qkv = normal({1, 130, 3, 1, 8});
  const auto with_steep_bias = [&](const Kernels& kernels, at::ScalarType type) {
    const at::Tensor leaf = qkv.to(type, false, true).requires_grad_();
    const at::Tensor bias = at::arange(130, type).mul(-20).view({1, 130}).requires_grad_();
    const at::Tensor output = kernels.attention({.qkv = leaf, .bias = bias});
    output.sin().sum().backward();
    return Tensors{output, leaf.grad(), bias.grad()};
  };
  const CpuKernels kernels;
  const Tensors exact = with_steep_bias(Kernels(), at::kDouble);
  for (std::size_t i = 0; const at::Tensor& found : with_steep_bias(kernels, at::kFloat)) {
    EXPECT_LT(relative_error(found, exact[i++], 1), 5e-6);
  }
  EXPECT_TRUE(kernels.attention({qkv.mul(1e4)}).isfinite().all().item<bool>());
  qkv[0][100][1].fill_(NAN);
  EXPECT_TRUE(kernels.attention({qkv})[0][120].isnan().all().item<bool>());
}

/// What AVX512-BF16 and AMX compute, from oneDNN's description of its layout `pack32`.
void emulate_pairs(const cpu::PairTile& tile) {
  const auto halves = [](const void* values, at::IntArrayRef shape) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): from_blob has no form for reading.
    return at::from_blob(const_cast<void*>(values), shape, at::kBFloat16).to(at::kFloat);
  };
  ASSERT_EQ(tile.pairs % 16, 0);
  const at::Tensor b = halves(tile.b, {tile.pairs, tile.b_stride, 2}).narrow(1, 0, tile.columns);
  at::from_blob(tile.c, {tile.rows, tile.columns}, {tile.c_stride, 1})
      .addmm_(halves(tile.a, {tile.rows, 2 * tile.pairs}), b.mT().flatten(0, 1), tile.add ? 1 : 0);
}

TEST_P(Simd, MatrixProductsAreExactOnWholeNumbers) {
  const std::vector<void (*)(const cpu::Product&)> ways = {cpu::multiply_matrices, multiply_in_bf16,
                                                           [](const cpu::Product& given) {
                                                             cpu::Product in_pairs = given;
                                                             in_pairs.pair_kernel = emulate_pairs;
                                                             cpu::multiply_matrices(in_pairs);
                                                           }};
  for (std::int64_t trial = 0; trial < 144; ++trial) {
    const std::int64_t way = trial / 48;
    const std::int64_t rows = between(1, 110);
    const std::int64_t columns = between(1, trial % 3 == 0 ? 900 : 70);
    const std::int64_t depth = between(1, trial % 3 == 2 ? 9 : 1100);
    // bf16 rounds whole numbers above 256, and half of those up to 512 are ties.
    const auto matrix = [&](std::int64_t height, std::int64_t width, bool transposed, bool large) {
      const at::Tensor values = transposed ? normal({width, height}).t() : normal({height, width});
      return values.mul(large ? 300 : 3).round();
    };
    const at::Tensor a = matrix(rows, depth, trial % 2 == 1, trial / 8 % 2 == 0);
    const at::Tensor b = matrix(depth, columns, trial / 2 % 2 == 1, trial / 8 % 2 == 1);
    const at::Tensor wider = matrix(rows, columns + 3, false, true);
    const bool add = trial / 4 % 2 == 1;
    const at::ScalarType type = way == 0 ? at::kFloat : at::kBFloat16;
    const at::Tensor expected = wider.clone();
    expected.narrow(1, 0, columns)
        .addmm_(a.to(type).to(at::kFloat), b.to(type).to(at::kFloat), add ? 1 : 0);
    ways[way]({{floats(a), a.stride(0), a.stride(1)},
               {floats(b), b.stride(0), b.stride(1)},
               floats(wider),
               columns + 3,
               rows,
               columns,
               depth,
               add});
    EXPECT_TRUE(wider.equal(expected)) << way << ": " << rows << " x " << depth << " x " << columns;
  }
}

TEST_P(Simd, RoundingToBf16KeepsWhatIsNotFinite) {
  const auto times_one = [](float value) {
    const float one = 1;
    float result = 0;
    multiply_in_bf16({{&value, 1, 1}, {&one, 1, 1}, &result, 1, 1, 1, 1});
    return result;
  };
  EXPECT_TRUE(std::isnan(times_one(std::bit_cast<float>(0x7FFFFFFF))));
  EXPECT_EQ(times_one(-INFINITY), -INFINITY);
}

TEST_P(Simd, AKernelForPairsMustPassItsTrial) {
  EXPECT_TRUE(is_exact(emulate_pairs));
  EXPECT_FALSE(is_exact([](const cpu::PairTile&) { throw std::runtime_error("not built"); }));
  for (const bool add : {false, true}) {
    static bool always = false;
    always = add;
    EXPECT_FALSE(is_exact([](const cpu::PairTile& tile) {
      cpu::PairTile wrong = tile;
      wrong.add = always;
      emulate_pairs(wrong);
    }));
  }
}

TEST_P(Simd, DropoutMasksAreEvenAndIndependent) {
  const at::Tensor ones = normal({3, 300, 300}).fill_(1);
  const std::vector<std::int64_t> sample_ids{41, 7, 1'000'000'000'000};
  const at::Tensor kept = CpuKernels().drop(ones, {0.25, dropout_keys(RandomKey(3), sample_ids)});
  EXPECT_NEAR(kept.mean().item<double>(), 1, 0.005);
  const at::Tensor centred = kept.sub(1);
  for (const std::int64_t dimension : {0, 1, 2}) {  // the next sample, row and column
    EXPECT_NEAR(centred.mul(centred.roll({1}, {dimension})).mean().item<double>(), 0, 0.003);
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Simd,
                         ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& given) { return hwy::TargetName(given.param); });

}  // namespace
}  // namespace posweep::testing
