#include "trainer/kernels/trials.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "datasets/dataset.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::array<std::int64_t, 2> kSampleIds = {41, 1'000'000'000'000};

/// Gives an operation's results, and their gradients, for inputs that all want one.
using Operation = std::function<Tensors(const Kernels&, const Tensors&)>;

Tensors and_gradients(const at::Tensor& output, const Tensors& inputs) {
  // Any fixed weights will do that are exact in bf16.
  const at::Tensor weights = at::arange(output.numel(), output.options().dtype(at::kLong));
  output.backward(
      weights.mul(7919).remainder(251).sub(125).view(output.sizes()).to(output.scalar_type()));
  Tensors results = {output.detach()};
  for (const at::Tensor& input : inputs) {
    results.push_back(input.grad());
  }
  return results;
}

/// Holds the cases of one operation, in one precision, to the error of its plain twin.
class Trial {
 public:
  Trial(const Kernels& fused, at::Device device) : device_(device), fused_(fused) {}

  const Kernels& fused() const { return fused_; }
  at::Device device() const { return device_; }
  at::Tensor normal(at::IntArrayRef shape) { return at::randn(shape, generator_).to(device_); }
  Dropout dropout(double rate, std::int64_t samples, std::int64_t heads = 1) const {
    const std::span ids(kSampleIds.data(), samples);
    return {rate, upload(dropout_keys(RandomKey(1), ids, heads), device_)};
  }

  /// Errors are |x - exact| / |exact|, where exact is the twin's result in float64.
  void compare(const std::string& name, const Tensors& inputs, const Operation& operation) {
    const auto run = [&](const Kernels& kernels, at::ScalarType type) {
      Tensors leaves;
      for (const at::Tensor& input : inputs) {
        leaves.push_back(input.to(type, false, /*copy=*/true).requires_grad_());
      }
      // The allocator hands this memory out again, so a value that no kernel wrote shows as NaN.
      at::full({4 * inputs[0].numel()}, NAN, inputs[0].options());
      return operation(kernels, leaves);
    };
    const Tensors exact = run(Kernels(), at::kDouble);
    const Tensors twin = run(Kernels(fused_.narrow_type()), at::kFloat);
    const Tensors found = run(fused_, at::kFloat);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // A result that is exactly 0, as a lone key's bias gradient is, has only rounding to show.
      const double size = exact[i].norm().item<double>();
      const auto error_of = [&](const at::Tensor& x) {
        return x.sub(exact[i]).norm().item<double>() /
               (size > 0 ? size : exact[1].norm().item<double>());
      };
      // The twin can be nearly exact by luck, so a few roundings are always allowed.
      const double allowed =
          std::max(2 * error_of(twin[i]), fused_.narrow_type() == at::kFloat ? 1e-5 : 0x1p-7);
      const double error = error_of(found[i]);
      worst_ = std::max(worst_, error);
      if (!(error <= allowed) && failure_.empty()) {
        failure_ =
            fmt::format("{}: result {} errs by {:.1e}, but may by {:.1e}", name, i, error, allowed);
      }
    }
    ++cases_;
  }

  TrialResult result(const std::string& more = "") const {
    return {.sound = failure_.empty(),
            .detail = failure_.empty() ? fmt::format("{} case{} within {:.0e} of float64{}", cases_,
                                                     cases_ == 1 ? "" : "s", worst_, more)
                                       : failure_};
  }

 private:
  at::Device device_;
  const Kernels& fused_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  int cases_ = 0;
  double worst_ = 0;
  std::string failure_;
};

/// Adds the name of the kernel that ran to `taken`.
void try_one_attention(Trial& trial, std::int64_t length, std::int64_t width,
                       const std::string& variant, std::set<std::string>& taken) {
  constexpr std::int64_t kHeads = 2;
  const std::int64_t samples = length > 100 && width > 32 ? 1 : 2;
  Tensors inputs = {trial.normal({samples, length, 3, kHeads, width})};
  AttentionProblem problem{
      .qkv = inputs[0], .scale = 1 / std::sqrt(width), .causal = variant != "bias both ways"};
  if (variant.starts_with("bias")) {
    inputs.push_back(trial.normal({kHeads, length - problem.first_distance()}));
  } else if (variant == "gates") {
    inputs.push_back(trial.normal({samples, kHeads, length}));
  } else if (variant.starts_with("rotation")) {
    const at::Tensor angles = trial.normal({2, 1, length, width / 2});
    problem.rotation = {angles[0].cos(), angles[0].sin(), angles[1].cos(), angles[1].sin(),
                        variant != "rotation"};
  }
  if (variant.ends_with("window")) {
    const EncodingContext context{.length = length,
                                  .random = RandomKey(),
                                  .device = trial.device(),
                                  .window = (length + 1) / 2};
    problem.spans = context.spans();
    problem.window = context.window;
  }
  if (variant.starts_with("sinks")) {
    inputs.push_back(trial.normal({kHeads}));
  }
  if (variant.ends_with("dropout")) {
    problem.dropout = trial.dropout(0.1, samples, kHeads);
  }
  trial.compare(fmt::format("{}, length {}, width {}", variant, length, width), inputs,
                [&](const Kernels& kernels, const Tensors& t) {
                  problem.qkv = kernels.for_product(t[0]);
                  problem.bias = variant.starts_with("bias") ? t[1] : at::Tensor();
                  problem.sinks = variant.starts_with("sinks") ? t[1] : at::Tensor();
                  if (variant == "gates") {
                    problem.terms = {KeyDecay{t[1].add(2).sigmoid().log().cumsum(2, at::kDouble)}};
                  }
                  if (&kernels == &trial.fused()) {
                    taken.emplace(name_of(kernels.choose_attention(problem)));
                  }
                  return and_gradients(kernels.attention(problem), t);
                });
}

TrialResult try_attention(Trial& trial, bool small) {
  std::set<std::string> taken;
  for (const std::int64_t length :
       small ? std::vector{1, 63, 130} : std::vector{1, 63, 530, 8192}) {
    for (const std::int64_t width : length < 100 ? std::vector{32} : std::vector{32, 64, 96, 128}) {
      for (const char* variant :
           {"plain", "rotation", "rotation of neighbours", "bias", "bias both ways", "gates",
            "dropout", "bias and dropout", "window", "sinks and window", "bias and window"}) {
        if (!small || width != 128) {
          try_one_attention(trial, length, width, variant, taken);
        }
      }
    }
  }
  return trial.result(", on " + join({taken.begin(), taken.end()}, ", "));
}

TrialResult try_cross_entropy(Trial& trial, bool small) {
  for (const auto& [rows, words] :
       {std::pair{1, 2}, {63, 65}, small ? std::pair{13, 17000} : std::pair{8192, 50257}}) {
    const at::Tensor targets = at::arange(rows).mul(7919).remainder(words);
    targets.slice(0, 3, rows, 11).fill_(kIgnoredTarget);
    trial.compare(fmt::format("{} rows of {} words", rows, words),
                  {trial.normal({rows, 64}), trial.normal({words, 64}).mul(0.3)},
                  [&](const Kernels& kernels, const Tensors& given) {
                    const TokenScores scores =
                        kernels.cross_entropy(given[0], given[1], targets, HeadOutput::gradients);
                    return Tensors{scores.losses, scores.gradient, given[1].grad()};
                  });
  }
  return trial.result();
}

TrialResult try_norms(Trial& trial, bool small) {
  for (const std::int64_t width : {8, 100, 112, 256, 400, 768, 2048, 2560}) {
    const auto stream = [&] { return trial.normal({2, small ? 5 : 2051, width}); };
    trial.compare(fmt::format("layer norm after a residual sum, width {}", width),
                  {stream().add(1), stream(), trial.normal({width}), trial.normal({width})},
                  [&](const Kernels& kernels, const Tensors& t) {
                    Residual x{t[0], kernels.for_product(t[1]), trial.dropout(0.2, 2)};
                    const at::Tensor y = kernels.normalise_for_products(x, {{t[2], t[3]}, 1e-5});
                    return and_gradients(y + x.sum, t);
                  });
    trial.compare(
        fmt::format("RMS norm, width {}", width), {stream().add(1), trial.normal({width})},
        [&](const Kernels& kernels, const Tensors& t) {
          Residual x{t[0]};
          return and_gradients(kernels.normalise_for_products(x, {{t[1], {}}, 1e-5, false}), t);
        });
  }
  return trial.result();
}

TrialResult try_layers(Trial& trial, bool small) {
  using enum cpu::Activation;
  for (const auto& [rows, width] :
       {std::pair{1, 8}, {63, 100}, small ? std::pair{30, 144} : std::pair{4096, 768}}) {
    const auto matrix = [&](std::int64_t height) {
      return trial.normal({height, width}).div(std::sqrt(width));
    };
    for (const auto& [activation, gated] :
         {std::pair{gelu, false}, {gelu_tanh, false}, {silu, true}}) {
      const std::int64_t inner = gated ? 2 * width : width;
      trial.compare(fmt::format("{} rows of {}", rows, width),
                    {trial.normal({2, rows, width}), matrix(inner), trial.normal({inner}),
                     matrix(width), trial.normal({width})},
                    [&](const Kernels& kernels, const Tensors& t) {
                      const at::Tensor wide =
                          kernels.activated_linear(t[0], {t[1], t[2]}, activation, gated);
                      return and_gradients(
                          kernels.total(kernels.add_linear(t[0], wide, {t[3], t[4]}, {})), t);
                    });
    }
  }
  return trial.result();
}

TrialResult try_dropout(Trial& trial, bool /*small*/) {
  const Dropout by_head = trial.dropout(0.3, 2, 3).from_row(5);
  const at::Tensor ones = at::ones({2, 3, 13, 528});
  if (!trial.fused()
           .drop(ones.to(trial.device()), by_head)
           .cpu()
           .ne(0)
           .equal(fused_kernels(at::kCPU, at::kFloat)
                      ->drop(ones, {by_head.rate, by_head.keys.cpu()})
                      .ne(0))) {
    return {.sound = false, .detail = "the masks are not the CPU's"};
  }
  const Dropout dropout = trial.dropout(0.3, 2);
  trial.compare("before a residual sum", {trial.normal({2, 63, 48}), trial.normal({2, 63, 48})},
                [&](const Kernels& kernels, const Tensors& t) {
                  const at::Tensor x = kernels.drop(kernels.for_product(t[1]), dropout.from_row(7));
                  return and_gradients(kernels.total({t[0], x, dropout}), t);
                });
  return trial.result(", and the masks are the CPU's");
}

}  // namespace

TrialResult try_operation(std::string_view name, const Kernels& kernels, at::Device device,
                          bool small) {
  constexpr std::array kTrials = {try_cross_entropy, try_norms, try_layers, try_dropout,
                                  try_attention};
  const c10::AutoGradMode with_graph(true);
  Trial trial(kernels, device);
  return kTrials.at(std::ranges::find(kTriedOperations, name) - kTriedOperations.begin())(trial,
                                                                                          small);
}

std::string fault_of(const gpu::Launcher& own, at::Device device) {
  const auto kernels = fused_kernels(device, at::kBFloat16, {.own = &own});
  try {
    for (const std::string_view name : kTriedOperations) {
      const TrialResult result = try_operation(name, *kernels, device, /*small=*/true);
      if (!result.sound) {
        return fmt::format("{}, {}", name, result.detail);
      }
    }
    return "";
  } catch (const c10::Error& error) {
    return split(error.what_without_backtrace(), '\n').front();
  }
}

}  // namespace posweep
