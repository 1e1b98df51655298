#include "tests/trainer/kernel_cases.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "datasets/documents.h"
#include "encodings/blocks.h"
#include "tests/trainer/rig.h"

namespace posweep::testing {
namespace {

using Operation = std::function<at::Tensor(const Kernels&, const Tensors&)>;

class Cases {
 public:
  explicit Cases(const BackEnd& back_end) : back_end_(back_end), kernels_(back_end.open()) {}

  const Kernels& kernels() const { return *kernels_; }

  /// On the host, and exact in the back end's type, so that the error is the kernel's own.
  at::Tensor normal(at::IntArrayRef shape, double deviation = 1) {
    return kernels_->for_product(at::randn(shape, generator_).mul(deviation)).to(at::kFloat);
  }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + RandomKey(7).below(high - low + 1, draws_++);
  }
  std::int64_t width(std::int64_t low, std::int64_t high) {
    const std::int64_t step = back_end_.multiple;
    return step * between((low + step - 1) / step, high / step);
  }

  /// Compares the output and the gradient of every input, with one thread and with three.
  void expect_as_reference(const Tensors& inputs, const Operation& operation) {
    at::Tensor upstream;
    const auto run = [&](const Kernels& kernels, at::TensorOptions options) {
      Tensors results;
      for (const at::Tensor& input : inputs) {
        results.push_back(input.defined() ? input.to(options, false, true).requires_grad_()
                                          : input);
      }
      const at::Tensor output = operation(kernels, results);
      upstream = upstream.defined() ? upstream : normal(output.sizes());
      output.backward(upstream.to(output.options()));
      for (at::Tensor& result : results) {
        result = result.defined() ? at::Tensor(result.grad()) : result;
      }
      results.push_back(output);
      return results;
    };
    use_threads(1);
    const Tensors expected = run(Kernels(), at::kDouble);
    for (const int threads : back_end_.device == at::kCPU ? std::vector{3, 1} : std::vector{1}) {
      use_threads(threads);
      const Tensors actual = run(*kernels_, at::Device(back_end_.device));
      for (std::size_t i = 0; i < expected.size(); ++i) {
        if (expected[i].defined()) {
          EXPECT_LT(relative_error(actual[i], expected[i], 1), back_end_.tolerance)
              << "result " << i << " with " << threads << " threads";
        }
      }
    }
  }

 private:
  const BackEnd& back_end_;
  std::unique_ptr<Kernels> kernels_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  std::int64_t draws_ = 0;
};

/// Random documents, and often a window.
void add_spans(Cases& cases, AttentionProblem& problem) {
  Batch batch{.rows = problem.qkv.size(0), .length = problem.qkv.size(1), .end_of_text = 0};
  const std::int64_t rarity = cases.between(0, 1) == 0 ? 10 : 150;
  batch.inputs.resize(batch.rows * batch.length);
  std::ranges::generate(batch.inputs, [&] { return cases.between(0, rarity); });
  problem.window = cases.between(0, 2) == 0 ? 0 : cases.between(1, batch.length);
  problem.spans =
      EncodingContext{
          .length = batch.length,
          .random = RandomKey(),
          .documents = at::tensor(document_bounds(batch), at::kLong).view({2, batch.rows, -1}),
          .window = problem.window}
          .spans();
}

/// For x [B, ...], on its device.
Dropout dropout_for(const at::Tensor& x, double rate, std::int64_t seed, std::int64_t heads = 1) {
  const std::vector<std::int64_t> ids = {1'000'000'000'000, 41};
  const at::Tensor keys = dropout_keys(RandomKey(seed), std::span(ids).first(x.size(0)), heads);
  return rate == 0 ? Dropout() : Dropout{rate, keys.to(x.device())};
}

/// If `local`, with spans and sinks.
void check_attention(Cases& cases, const BackEnd& back_end, std::int64_t trial, std::int64_t length,
                     bool local) {
  const bool few = back_end.interpreted;
  const std::int64_t batch = cases.between(1, 2);
  const std::int64_t heads = cases.between(1, few ? 2 : 3);
  const std::int64_t width = cases.width(1, few ? 128 : 40);
  const double rate = cases.between(0, 2) == 0 ? 0.3 : 0;
  AttentionProblem problem{.qkv = cases.normal({batch, length, 3, heads, width}),
                           .scale = 1 / std::sqrt(width),
                           .causal = trial % 2 == 0,
                           .block_size = trial % 3 == 0 ? 16 : 0};
  const std::int64_t pairs = cases.width(0, width / 2);
  const at::Tensor angles = cases.normal({cases.between(1, batch), length, pairs});
  const bool interleaved = cases.between(0, 1) == 1;
  const Tensors inputs = {problem.qkv,
                          cases.between(0, 3) > 0
                              ? cases.normal({heads, length - problem.first_distance()})
                              : at::Tensor(),
                          trial % 4 == 2 ? cases.normal({batch, heads, length}) : at::Tensor(),
                          local && trial % 3 != 1 ? cases.normal({heads}) : at::Tensor()};
  if (local) {
    add_spans(cases, problem);
  }
  const at::Tensor spans = problem.spans;
  SCOPED_TRACE(::testing::Message()
               << "trial " << trial << ": length " << length << ", width " << width);
  cases.expect_as_reference(inputs, [&](const Kernels& kernels, const Tensors& t) {
    problem.qkv = kernels.for_product(t[0]);
    problem.bias = t[1];
    problem.sinks = t[3];
    problem.spans = local ? spans.to(t[0].device()) : spans;
    problem.dropout = dropout_for(t[0], rate, trial, heads);
    if (t[2].defined()) {
      problem.terms = {KeyDecay{t[2].add(2).sigmoid().log().cumsum(2, at::kDouble)}};
    }
    if (const at::Tensor a = angles.to(t[0].device()); pairs > 0) {
      problem.rotation = {a.cos(), a.sin(), a.mul(2).cos(), a.mul(2).sin(), interleaved};
    }
    if (&kernels == &cases.kernels() && t[1].defined() && !t[2].defined() && rate == 0 && !local) {
      EXPECT_EQ(kernels.choose_attention(problem), back_end.biased);
    }
    return kernels.attention(problem);
  });
}

TEST_P(EveryBackEnd, AttentionAgreesAtAnyShape) {
  Cases cases(GetParam());
  const bool few = GetParam().interpreted;
  const auto lengths = few ? std::vector<std::int64_t>{1, 65, 129}
                           : std::vector<std::int64_t>{1, 2, 31, 32, 33, 96, 97, 128, 201};
  for (std::int64_t trial = 0; trial < (few ? 18 : 48); ++trial) {
    const bool local = trial >= (few ? 10 : 24);
    const std::int64_t length =
        trial < 2 * std::ssize(lengths) ? lengths[trial / 2] : cases.between(3, local ? 330 : 150);
    check_attention(cases, GetParam(), trial, length, local);
  }
}

/// Terms in the order of the bits of `kinds`, from tensors that `take` gives by shape and
/// deviation.
std::vector<ScoreTerm> terms_of(unsigned kinds, const AttentionProblem& problem, std::int64_t reach,
                                const std::function<at::Tensor(at::IntArrayRef, double)>& take) {
  const at::Tensor& qkv = problem.qkv;
  const auto [batch, length, heads, width] =
      std::array{qkv.size(0), qkv.size(1), qkv.size(3), qkv.size(4)};
  const at::Tensor rows = relative_positions({.length = length,
                                              .causal = problem.causal,
                                              .random = RandomKey(),
                                              .device = qkv.device()})
                              .clamp(-reach, reach)
                              .add(reach);
  const auto table = [&] {
    return RelativeVectors{take({heads, (2 * reach) + 1, width}, problem.scale), rows};
  };
  const auto network = [&](std::int64_t inputs) {
    return Perceptron{take({reach, inputs}, 0.3), take({reach}, 1), take({heads, reach}, 0.1)};
  };
  const std::vector<std::function<ScoreTerm()>> makers = {
      [&] {
        const at::Tensor vectors = take({batch, heads, length, width}, 1);
        return Reflections{vectors / vectors.norm(2, 3, true),
                           take({batch, heads, length}, 1).sigmoid() * 2};
      },
      [&] { return KeyBias{take({heads, width}, problem.scale)}; },
      [&] {
        return RelativeKeys{{take({2 * length, width}, 1)}, problem.scale, take({heads, width}, 1)};
      },
      [&] { return RelativeKeys{table()}; },
      [&] { return RelativeQueries{table(), -reach, reach}; },
      [&] { return RelativeValues{table()}; },
      [&] { return DistanceNetwork{network(1), take({2 * length}, 1), take({batch, length}, 1)}; },
      [&] { return ScoreNetwork{network(2 * heads), take({heads, 2 * length}, 1)}; },
      [&] { return CountedKeys{take({reach + 1, width}, 0.2 * problem.scale)}; },
      [&] { return StickBreaking{reach % 2 == 0}; }};
  std::vector<ScoreTerm> terms;
  for (std::size_t kind = 0; kind < makers.size(); ++kind) {
    if (((kinds >> kind) & 1U) != 0) {
      terms.push_back(makers[kind]());
    }
  }
  return terms;
}

TEST_P(EveryBackEnd, ScoreTermsAgreeAtAnyShape) {
  Cases cases(GetParam());
  if (GetParam().biased != AttentionKernel::tiled) {
    GTEST_SKIP() << "it has the terms of the reference";
  }
  constexpr unsigned kCausalOnly = 0b1100000001;
  const std::vector<unsigned> mixes = {
      1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 0b111010, 0b1001001011, 0b10001001, 0b1100110100};
  for (std::size_t trial = 0; trial < 4 * mixes.size(); ++trial) {
    const unsigned kinds = mixes[trial / 4];
    const std::int64_t length = trial % 4 == 0 ? cases.between(1, 3) : cases.between(30, 110);
    const std::int64_t heads = cases.between(1, 3);
    const std::int64_t width = cases.width(2, 40);
    const std::int64_t reach = cases.between(1, 40);
    AttentionProblem problem{.qkv = cases.normal({cases.between(1, 2), length, 3, heads, width}),
                             .scale = 1 / std::sqrt(width),
                             .causal = (kinds & kCausalOnly) != 0 || trial % 2 == 0};
    if (trial % 4 >= 2) {
      add_spans(cases, problem);
    }
    problem.dropout = dropout_for(problem.qkv, trial % 3 == 0 ? 0.2 : 0, 1, heads);
    Tensors inputs = {problem.qkv,
                      kinds < 512 && trial % 3 == 1 ? cases.normal({heads}) : at::Tensor()};
    terms_of(kinds, problem, reach, [&](at::IntArrayRef shape, double deviation) {
      return inputs.emplace_back(cases.normal(shape, deviation));
    });
    SCOPED_TRACE(::testing::Message() << "trial " << trial << ": length " << length);
    cases.expect_as_reference(inputs, [&](const Kernels& kernels, const Tensors& t) {
      problem.qkv = t[0];
      problem.sinks = t[1];
      std::size_t next = 2;
      problem.terms =
          terms_of(kinds, problem, reach, [&](at::IntArrayRef, double) { return t[next++]; });
      EXPECT_EQ(cases.kernels().choose_attention(problem), AttentionKernel::row_block);
      return kernels.attention(problem);
    });
  }
}

TEST_P(EveryBackEnd, LayersAgreeAtAnyShape) {
  Cases cases(GetParam());
  for (std::int64_t trial = 0; trial < 8; ++trial) {
    const std::int64_t rows = trial == 0 ? 1 : cases.between(2, 20);
    const std::int64_t in = cases.width(3, 150);
    const std::int64_t out = 2 * cases.width(1, 80);
    const double rate = trial % 4 < 2 ? 0.4 : 0;
    const auto maybe = [&](bool present, at::IntArrayRef shape) {
      return present ? cases.normal(shape) : at::Tensor();
    };
    const at::Tensor x = cases.normal({2, rows, in});
    const Tensors layer = {x, cases.normal({out, in}, 1 / std::sqrt(in)),
                           maybe(trial % 3 != 0, {out})};
    SCOPED_TRACE(::testing::Message() << "trial " << trial);
    cases.expect_as_reference({x, layer[1], layer[2], cases.normal({2, rows, out})},
                              [&](const Kernels& kernels, const Tensors& t) {
                                return kernels.total(kernels.add_linear(
                                    t[3], t[0], {t[1], t[2]}, dropout_for(t[0], rate, trial)));
                              });
    const auto activation = static_cast<cpu::Activation>(trial % 4);
    // Rounding an input across 0 would flip the slope of ReLU.
    if (activation != cpu::Activation::relu || cases.kernels().narrow_type() == at::kFloat) {
      cases.expect_as_reference(layer, [&](const Kernels& kernels, const Tensors& t) {
        return kernels.activated_linear(t[0], {t[1], t[2]}, activation, trial >= 4);
      });
    }
    cases.expect_as_reference({cases.normal({2, rows, out})},
                              [&](const Kernels& kernels, const Tensors& t) {
                                return kernels.activate(t[0], activation, trial >= 4);
                              });
    cases.expect_as_reference(
        {x, cases.normal({4, in})}, [&](const Kernels& kernels, const Tensors& t) {
          return kernels.add_convolution(
              t[0], t[1], at::arange(rows).remainder(trial + 1).unsqueeze(0).to(t[0].device()));
        });
    const bool centred = trial % 2 == 0;
    cases.expect_as_reference(
        {x.add(3), cases.normal({in}), maybe(centred && trial % 3 != 0, {in}),
         maybe(trial < 6, x.sizes())},
        [&](const Kernels& kernels, const Tensors& t) {
          Residual stream{t[0], kernels.for_product(t[3]), dropout_for(t[0], rate, trial)};
          const at::Tensor y =
              kernels.normalise_for_products(stream, {{t[1], t[2]}, 1e-5, centred});
          return y + stream.sum;
        });
    cases.expect_as_reference({x}, [&](const Kernels& kernels, const Tensors& t) {
      return kernels.drop(centred ? kernels.for_product(t[0]) : t[0],
                          dropout_for(t[0], 0.4, trial).from_row(trial));
    });
    const at::Tensor ids = at::arange(2 * rows).mul(7).remainder(out).view({2, rows});
    cases.expect_as_reference({layer[1]}, [&](const Kernels& kernels, const Tensors& t) {
      return kernels.look_up(t[0], ids.to(t[0].device()));
    });
  }
}

TEST_P(EveryBackEnd, CrossEntropyAgreesWithATens) {
  Cases cases(GetParam());
  const Kernels& kernels = cases.kernels();
  const at::Device device = GetParam().device;
  const double tolerance = GetParam().tolerance;
  for (const auto [rows, vocabulary] :
       {std::pair{1, 1}, {7, 65}, {40, 513}, {GetParam().interpreted ? 5 : 300, 33'000}}) {
    // In 256ths, so that logits as large as 50 are exact in float32 and the error is the kernel's.
    const at::Tensor hidden = cases.normal({rows, 5}, 3).mul(256).round().div(256);
    const at::Tensor weight = cases.normal({vocabulary, 5}).mul(256).round().div(256);
    const at::Tensor targets = at::arange(rows).mul(7919).remainder(vocabulary);
    targets.slice(0, 3, rows, 11).fill_(kIgnoredTarget);
    const at::Tensor counted = targets.ge(0);

    const at::Tensor exact_hidden = hidden.to(at::kDouble).requires_grad_();
    const at::Tensor exact_weight = weight.to(at::kDouble).requires_grad_();
    const at::Tensor logits = exact_hidden.mm(exact_weight.t());
    const at::Tensor losses = at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
    losses.sum().backward();

    // The second time, the targets are on the device too.
    for (const int threads : {2, 1}) {
      use_threads(threads);
      const at::Tensor own = weight.clone().to(device);
      const auto score = [&](HeadOutput wanted) {
        return kernels.cross_entropy(hidden.to(device), own,
                                     threads == 1 ? targets.to(device) : targets, wanted);
      };
      const TokenScores scores = score(HeadOutput::gradients);
      EXPECT_LT(relative_error(scores.losses, losses, 1), tolerance);
      // A float32 sum over the vocabulary drifts by the root of its length, in ATen's twin too.
      EXPECT_LT(relative_error(scores.gradient, exact_hidden.grad(), 1),
                std::max(tolerance, 0x1p-23 * std::sqrt(vocabulary)));
      EXPECT_LT(relative_error(own.grad(), exact_weight.grad(), 1), tolerance);
      const at::Tensor best = score(HeadOutput::best).best.cpu();
      EXPECT_TRUE(best.masked_select(counted).equal(logits.argmax(1).masked_select(counted)));
    }
  }
}

}  // namespace
}  // namespace posweep::testing
