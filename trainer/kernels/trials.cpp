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
#include "trainer/kernels/attention.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cross_entropy.h"
#include "trainer/kernels/layers.h"

namespace posweep {
namespace {

constexpr std::array<std::int64_t, 2> kSampleIds = {41, 1'000'000'000'000};

/// Gives an operation's results, and their gradients, for inputs that all want one.
using Operation = std::function<Tensors(Compute, const Tensors&)>;

Tensors with_gradients(const at::Tensor& output, const Tensors& inputs) {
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
  Trial(Compute fused, at::Device device) : device_(device), fused_(fused) {}

  Compute fused() const { return fused_; }
  at::Device device() const { return device_; }
  at::Tensor normal(at::IntArrayRef shape) { return at::randn(shape, generator_).to(device_); }

  /// Errors are |x - exact| / |exact|, where exact is the twin's result in float64.
  void compare(const std::string& name, const Tensors& inputs, const Operation& operation) {
    const auto run = [&](Compute compute, at::ScalarType type) {
      Tensors leaves;
      for (const at::Tensor& input : inputs) {
        leaves.push_back(input.to(type, false, /*copy=*/true).requires_grad_());
      }
      // The allocator hands this memory out again, so a value that no kernel wrote shows as NaN.
      at::full({4 * inputs[0].numel()}, NAN, inputs[0].options());
      return operation(compute, leaves);
    };
    const Tensors exact = run({.fused = false}, at::kDouble);
    const Tensors twin = run({.fused = false, .bf16 = fused_.bf16}, at::kFloat);
    const Tensors found = run(fused_, at::kFloat);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // A result that is exactly 0, as a lone key's bias gradient is, has only rounding to show.
      const double size = exact[i].norm().item<double>();
      const auto error_of = [&](const at::Tensor& x) {
        return x.sub(exact[i]).norm().item<double>() /
               (size > 0 ? size : exact[1].norm().item<double>());
      };
      // The twin can be nearly exact by luck, so a few roundings are always allowed.
      const double allowed = std::max(2 * error_of(twin[i]), fused_.bf16 ? 0x1p-7 : 1e-5);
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
  Compute fused_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  int cases_ = 0;
  double worst_ = 0;
  std::string failure_;
};

/// Adds the name of the kernel that ran to `kernels`.
void try_one_attention(Trial& trial, std::int64_t length, std::int64_t width,
                       const std::string& variant, std::set<std::string>& kernels) {
  constexpr std::int64_t kHeads = 2;
  const Encoding none;
  AttentionOptions options{.scale = 1 / std::sqrt(width), .causal = variant != "bias both ways"};
  Tensors inputs = {trial.normal({length > 100 && width > 32 ? 1 : 2, length, 3, kHeads, width})};
  if (variant.starts_with("bias")) {
    inputs.push_back(trial.normal({kHeads, length - options.first_distance(length)}));
  } else if (variant == "gates") {
    inputs.push_back(trial.normal({inputs[0].size(0), kHeads, length}));
  } else if (variant.starts_with("rotation")) {
    const at::Tensor angles = trial.normal({2, 1, length, width / 2});
    options.rotation = {angles[0].cos(), angles[0].sin(), angles[1].cos(), angles[1].sin(),
                        variant != "rotation"};
  }
  if (variant.ends_with("dropout")) {
    options.dropout = {0.1, RandomKey(1), kSampleIds};
  }
  trial.compare(
      fmt::format("{}, length {}, width {}", variant, length, width), inputs,
      [&](Compute compute, const Tensors& given) {
        const at::Tensor qkv = compute.for_product(given[0]);
        options.bias = variant.starts_with("bias") ? given[1] : at::Tensor();
        if (variant == "gates") {
          options.hooks = {{.encoding = &none,
                            .context = {.random = RandomKey()},
                            .gate_sums = given[1].add(2).sigmoid().log().cumsum(2, at::kDouble)}};
        }
        if (compute.fused) {
          kernels.emplace(name_of(choose_attention(compute, qkv, options)));
        }
        return with_gradients(attention(compute, qkv, options), given);
      });
}

TrialResult try_attention(Trial& trial, bool small) {
  std::set<std::string> kernels;
  for (const std::int64_t length :
       small ? std::vector{1, 63, 130} : std::vector{1, 63, 530, 8192}) {
    for (const std::int64_t width : length < 100 ? std::vector{32} : std::vector{32, 64, 96, 128}) {
      for (const char* variant : {"plain", "rotation", "rotation of neighbours", "bias",
                                  "bias both ways", "gates", "dropout", "bias and dropout"}) {
        if (!small || width != 128) {
          try_one_attention(trial, length, width, variant, kernels);
        }
      }
    }
  }
  return trial.result(", on " + join({kernels.begin(), kernels.end()}, ", "));
}

TrialResult try_cross_entropy(Trial& trial, bool small) {
  for (const auto& [rows, words] :
       {std::pair{1, 2}, {63, 65}, small ? std::pair{13, 17000} : std::pair{8192, 50257}}) {
    const at::Tensor targets = at::arange(rows).mul(7919).remainder(words);
    targets.slice(0, 3, rows, 11).fill_(kIgnoredTarget);
    trial.compare(fmt::format("{} rows of {} words", rows, words),
                  {trial.normal({rows, 64}), trial.normal({words, 64}).mul(0.3)},
                  [&](Compute compute, const Tensors& given) {
                    const TokenScores scores =
                        cross_entropy(compute, given[0], given[1], targets, HeadOutput::gradients);
                    return Tensors{scores.losses, scores.gradient, given[1].grad()};
                  });
  }
  return trial.result();
}

TrialResult try_norms(Trial& trial, bool small) {
  for (const std::int64_t width : {8, 100, 112, 256, 400, 768, 2048, 2560}) {
    for (const bool centred : {true, false}) {
      Tensors inputs = {trial.normal({small ? 9 : 4099, width}).add(1), trial.normal({width})};
      if (centred) {
        inputs.push_back(trial.normal({width}));
      }
      trial.compare(fmt::format("{}, width {}", centred ? "layer norm" : "RMS norm", width), inputs,
                    [&](Compute compute, const Tensors& t) {
                      const Weights weights{t[1], centred ? t[2] : at::Tensor()};
                      return with_gradients(
                          normalise(compute, t[0], weights, 1e-5, centred, /*for_products=*/true),
                          t);
                    });
    }
  }
  return trial.result();
}

TrialResult try_layers(Trial& trial, bool small) {
  for (const auto& [rows, width] :
       {std::pair{1, 8}, {63, 100}, small ? std::pair{30, 128} : std::pair{4096, 768}}) {
    const Tensors inputs = {trial.normal({2, rows, width}),
                            trial.normal({width, width}).div(std::sqrt(width)),
                            trial.normal({width})};
    for (const cpu::Activation activation :
         {cpu::Activation::gelu, cpu::Activation::gelu_tanh, cpu::Activation::silu}) {
      trial.compare(fmt::format("{} rows of {}", rows, width), inputs,
                    [&](Compute compute, const Tensors& t) {
                      const Weights layer{t[1], t[2]};
                      const at::Tensor inner = activated_linear(compute, t[0], layer, activation);
                      return with_gradients(linear(compute, inner, layer, t[0]), t);
                    });
    }
  }
  return trial.result();
}

TrialResult try_dropout(Trial& trial, bool /*small*/) {
  const Dropout dropout{0.3, RandomKey(1), kSampleIds};
  const at::Tensor ones = at::ones({2, 3, 13, 528});
  if (!dropout.apply(trial.fused(), ones.to(trial.device()), 5)
           .cpu()
           .ne(0)
           .equal(dropout.apply({}, ones, 5).ne(0))) {
    return {.sound = false, .detail = "the masks are not the CPU's"};
  }
  trial.compare("before a residual sum", {trial.normal({2, 63, 48}), trial.normal({2, 63, 48})},
                [&](Compute compute, const Tensors& t) {
                  const at::Tensor x = dropout.apply(compute, compute.for_product(t[1]), 7);
                  return with_gradients(dropout.add(compute, t[0], x), t);
                });
  return trial.result(", and the masks are the CPU's");
}

}  // namespace

TrialResult try_operation(std::string_view name, Compute compute, at::Device device, bool small) {
  constexpr std::array kTrials = {try_cross_entropy, try_norms, try_layers, try_dropout,
                                  try_attention};
  const c10::AutoGradMode with_graph(true);
  Trial trial(compute, device);
  return kTrials.at(std::ranges::find(kTriedOperations, name) - kTriedOperations.begin())(trial,
                                                                                          small);
}

std::string fault_of(const gpu::Kernels& kernels, at::Device device) {
  try {
    for (const std::string_view name : kTriedOperations) {
      const TrialResult result =
          try_operation(name, {.bf16 = true, .device = {.own = &kernels}}, device, /*small=*/true);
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
