// Each fused operation in float32 against its plain twin in float64, on every instruction set.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>
#include <hwy/highway.h>

#include "tests/trainer/rig.h"
#include "trainer/kernels/attention.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/product.h"

namespace posweep::testing {
namespace {

constexpr Compute kFused{.fused = true};
constexpr Compute kPlain{.fused = false};
constexpr double kFloat32Rounding = 5e-6;

using Operation = std::function<at::Tensor(Compute, const Tensors&)>;

class Kernels : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  at::Tensor normal(at::IntArrayRef shape) { return at::randn(shape, generator_); }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + RandomKey(7).below(high - low + 1, draws_++);
  }

  /// Compares the output and the gradient of every input, with one thread and with three.
  void expect_twins(const Tensors& inputs, const Operation& operation, Compute fused = kFused,
                    double tolerance = kFloat32Rounding) {
    const auto run = [&](Compute compute, at::ScalarType type, at::Tensor& upstream) {
      Tensors results;
      for (const at::Tensor& input : inputs) {
        results.push_back(input.defined() ? input.to(type, false, true).requires_grad_() : input);
      }
      const at::Tensor output = operation(compute, results);
      upstream = upstream.defined() ? upstream : normal(output.sizes());
      output.backward(upstream.to(output.scalar_type()));
      for (at::Tensor& result : results) {
        result = result.defined() ? at::Tensor(result.grad()) : result;
      }
      results.push_back(output);
      return results;
    };
    at::Tensor upstream;
    use_threads(1);
    const Tensors expected = run(kPlain, at::kDouble, upstream);
    for (const int threads : {1, 3}) {
      use_threads(threads);
      const Tensors actual = run(fused, at::kFloat, upstream);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        if (expected[i].defined()) {
          EXPECT_LT(relative_error(actual[i], expected[i], 1), tolerance)
              << "result " << i << " with " << threads << " threads";
        }
      }
    }
    use_threads(1);
  }

  const std::vector<std::int64_t> sample_ids{41, 7, 1'000'000'000'000};

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  std::int64_t draws_ = 0;
};

TEST_P(Kernels, AttentionAgreesAtAnyShape) {
  const std::vector<std::int64_t> lengths = {1, 2, 31, 32, 33, 96, 97, 128, 201};
  for (std::int64_t trial = 0; trial < 27; ++trial) {
    const std::int64_t length = trial < 18 ? lengths[trial / 2] : between(3, 150);
    const std::int64_t batch = between(1, 2);
    const std::int64_t heads = between(1, 3);
    const std::int64_t width = between(1, 40);
    AttentionOptions options{.scale = 1 / std::sqrt(width), .causal = trial % 2 == 0};
    options.dropout = {between(0, 2) == 0 ? 0.3 : 0, RandomKey(trial), sample_ids};
    if (const std::int64_t pairs = between(0, width / 2); pairs > 0) {
      const at::Tensor angles = normal({between(1, batch), length, pairs});
      options.rotation = {angles.cos(), angles.sin(), angles.mul(2).cos(), angles.mul(2).sin(),
                          between(0, 1) == 1};
    }
    const at::Tensor bias = between(0, 3) == 0
                                ? at::Tensor()
                                : normal({heads, length - options.first_distance(length)});
    SCOPED_TRACE(::testing::Message()
                 << "trial " << trial << ": length " << length << ", width " << width);
    expect_twins({normal({batch, length, 3, heads, width}), bias},
                 [&](Compute compute, const Tensors& given) {
                   options.bias = given[1];
                   return attention(compute, given[0], options);
                 });
  }
}

TEST_P(Kernels, AttentionSurvivesHugeScoresAndPassesOnNaN) {
  const at::Tensor qkv = normal({1, 130, 3, 1, 8});
  const at::Tensor steep = at::arange(130, at::kFloat).mul(-20).view({1, 130});
  expect_twins({qkv, steep}, [](Compute compute, const Tensors& given) {
    return attention(compute, given[0], {.bias = given[1]});
  });
  EXPECT_TRUE(attention(kFused, qkv.mul(1e4), {}).isfinite().all().item<bool>());
  qkv[0][100][1].fill_(NAN);
  EXPECT_TRUE(attention(kFused, qkv, {})[0][120].isnan().all().item<bool>());
}

/// bf16 takes the path that CUDA does: ATen's fused attention, on blocks where there is a bias.
TEST_P(Kernels, AttentionInBlocksAgreesWithOneBlock) {
  for (const bool causal : {true, false}) {
    for (const double rate : {0.0, 0.25}) {
      AttentionOptions options{
          .scale = 0.4, .causal = causal, .dropout = {rate, RandomKey(1), sample_ids}};
      const Operation in_blocks = [&](Compute compute, const Tensors& given) {
        options.bias = given[1];
        options.block_size = given[0].scalar_type() == at::kDouble ? 45 : 16;
        return attention(compute, given[0], options);
      };
      const Tensors inputs = {normal({2, 45, 3, 2, 8}),
                              normal({2, 45 - options.first_distance(45)})};
      expect_twins(inputs, in_blocks, {.fused = true, .bf16 = true});
      expect_twins({inputs[0], {}}, in_blocks, {.fused = true, .bf16 = true});
      expect_twins(inputs, in_blocks, kPlain);
    }
  }
}

TEST_P(Kernels, LayersAgreeAtAnyShape) {
  for (std::int64_t trial = 0; trial < 8; ++trial) {
    const std::int64_t rows = between(1, 20);
    const std::int64_t in = between(3, 70);
    const std::int64_t out = between(1, 70);
    const bool biased = trial % 3 != 0;
    const at::Tensor x = normal({2, rows, in});
    const Tensors layer = {x, normal({out, in}).mul(0.4), biased ? normal({out}) : at::Tensor(),
                           trial % 2 == 0 ? normal({2, rows, out}) : at::Tensor()};
    SCOPED_TRACE(::testing::Message() << "trial " << trial);
    expect_twins(layer, [](Compute compute, const Tensors& t) {
      return linear(compute, t[0], {t[1], t[2]}, t[3]);
    });
    expect_twins(layer, [&](Compute compute, const Tensors& t) {
      return activated_linear(compute, t[0], {t[1], t[2]}, static_cast<cpu::Activation>(trial % 4));
    });
    const bool centred = trial % 2 == 0;
    expect_twins({x.add(3), normal({in}), biased && centred ? normal({in}) : at::Tensor()},
                 [&](Compute compute, const Tensors& t) {
                   return normalise(compute, t[0], {t[1], t[2]}, 1e-5, centred);
                 });
    expect_twins({x}, [&](Compute compute, const Tensors& t) {
      return Dropout{0.4, RandomKey(trial), sample_ids}.apply(compute, t[0], trial);
    });
    const at::Tensor ids = at::arange(2 * rows).mul(7).remainder(out).view({2, rows});
    expect_twins({layer[1]},
                 [&](Compute compute, const Tensors& t) { return look_up(compute, t[0], ids); });
  }
}

TEST_P(Kernels, MatrixProductsAreExactOnWholeNumbers) {
  for (std::int64_t trial = 0; trial < 48; ++trial) {
    const std::int64_t rows = between(1, 110);
    const std::int64_t columns = between(1, trial % 3 == 0 ? 900 : 70);
    const std::int64_t depth = between(1, trial % 3 == 2 ? 9 : 600);
    const auto matrix = [&](std::int64_t height, std::int64_t width, bool transposed) {
      return (transposed ? normal({width, height}).t() : normal({height, width})).mul(3).round();
    };
    const at::Tensor a = matrix(rows, depth, trial % 2 == 1);
    const at::Tensor b = matrix(depth, columns, trial / 2 % 2 == 1);
    const at::Tensor wider = matrix(rows, columns + 3, false);
    const bool add = trial / 4 % 2 == 1;
    const at::Tensor expected = wider.clone();
    expected.narrow(1, 0, columns).addmm_(a, b, add ? 1 : 0);
    cpu::multiply_matrices({{floats(a), a.stride(0), a.stride(1)},
                            {floats(b), b.stride(0), b.stride(1)},
                            floats(wider),
                            columns + 3,
                            rows,
                            columns,
                            depth,
                            add});
    EXPECT_TRUE(wider.equal(expected)) << rows << " x " << depth << " x " << columns;
  }
}

TEST_P(Kernels, CrossEntropyAgreesWithATens) {
  for (const auto [rows, vocabulary] : {std::pair{1, 1}, {7, 65}, {40, 513}, {300, 33'000}}) {
    // In 256ths, so that logits as large as 50 are exact in float32 and the error is the kernel's.
    const at::Tensor hidden = normal({rows, 5}).mul(3 * 256).round().div(256);
    const at::Tensor weight = normal({vocabulary, 5}).mul(256).round().div(256);
    const at::Tensor targets = at::arange(rows).mul(7919).remainder(vocabulary);
    targets.slice(0, 3, rows, 11).fill_(kIgnoredTarget);
    const at::Tensor counted = targets.ge(0);

    const at::Tensor exact_hidden = hidden.to(at::kDouble).requires_grad_();
    const at::Tensor exact_weight = weight.to(at::kDouble).requires_grad_();
    const at::Tensor logits = exact_hidden.mm(exact_weight.t());
    const at::Tensor losses = at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
    losses.sum().backward();

    for (const auto& [compute, threads] : {std::pair{kFused, 1}, {kFused, 2}, {kPlain, 1}}) {
      use_threads(threads);
      const at::Tensor own = weight.clone();
      const TokenScores scores =
          cross_entropy(compute, hidden, own, targets, HeadOutput::gradients);
      EXPECT_LT(relative_error(scores.losses, losses, 1), kFloat32Rounding);
      // A float32 sum over the vocabulary drifts by the root of its length, in ATen's twin too.
      EXPECT_LT(relative_error(scores.gradient, exact_hidden.grad(), 1),
                std::max(kFloat32Rounding, 0x1p-23 * std::sqrt(vocabulary)));
      EXPECT_LT(relative_error(own.grad(), exact_weight.grad(), 1), kFloat32Rounding);
      const at::Tensor best = cross_entropy(compute, hidden, own, targets, HeadOutput::best).best;
      EXPECT_TRUE(best.masked_select(counted).equal(logits.argmax(1).masked_select(counted)));
    }
  }
}

TEST_P(Kernels, DropoutMasksAreEvenAndIndependent) {
  const at::Tensor ones = normal({3, 300, 300}).fill_(1);
  const at::Tensor kept = Dropout{0.25, RandomKey(3), sample_ids}.apply(kFused, ones);
  EXPECT_NEAR(kept.mean().item<double>(), 1, 0.005);
  const at::Tensor centred = kept.sub(1);
  for (const std::int64_t dimension : {0, 1, 2}) {  // the next sample, row and column
    EXPECT_NEAR(centred.mul(centred.roll({1}, {dimension})).mean().item<double>(), 0, 0.003);
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Kernels,
                         ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& given) { return hwy::TargetName(given.param); });

}  // namespace
}  // namespace posweep::testing
