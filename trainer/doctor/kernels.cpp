#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <set>

#include "datasets/dataset.h"
#include "support/text.h"
#include "trainer/device.h"
#include "trainer/doctor/doctor.h"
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
  Trial(const Processor& processor, bool bf16)
      : device_(processor.device()), fused_{true, bf16, processor.kernels()} {}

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

  Finding finding(const std::string& more = "") const {
    return {.sound = failure_.empty(),
            .detail = failure_.empty()
                          ? fmt::format("{} cases within {:.0e} of float64{}", cases_, worst_, more)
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

Finding try_attention(Trial& trial, bool small) {
  constexpr std::int64_t kHeads = 2;
  std::set<std::string> kernels;
  const Encoding none;
  const auto try_one = [&](std::int64_t length, std::int64_t width, const std::string& variant) {
    AttentionOptions options{.scale = 1 / std::sqrt(width), .causal = variant != "bias both ways"};
    Tensors inputs = {trial.normal({length > 1000 ? 1 : 2, length, 3, kHeads, width})};
    if (variant.starts_with("bias")) {
      inputs.push_back(trial.normal({kHeads, length - options.first_distance(length)}));
    } else if (variant == "gates") {
      inputs.push_back(trial.normal({inputs[0].size(0), kHeads, length}));
    } else if (variant.starts_with("rotation")) {
      const at::Tensor angles = trial.normal({2, 1, length, width / 2});
      options.rotation = {angles[0].cos(), angles[0].sin(), angles[1].cos(), angles[1].sin(),
                          variant != "rotation"};
    } else if (variant == "dropout") {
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
  };
  for (const std::int64_t length :
       small ? std::vector{1, 63, 130} : std::vector{1, 63, 530, 8192}) {
    for (const std::int64_t width : small ? std::vector{32} : std::vector{32, 64, 128}) {
      for (const char* variant : {"plain", "rotation", "rotation of neighbours", "bias",
                                  "bias both ways", "gates", "dropout"}) {
        try_one(length, width, variant);
      }
    }
  }
  return trial.finding(", on " + join({kernels.begin(), kernels.end()}, ", "));
}

Finding try_cross_entropy(Trial& trial, bool small) {
  for (const auto& [rows, words] :
       {std::pair{1, 2}, {63, 65}, small ? std::pair{130, 1000} : std::pair{8192, 50257}}) {
    const at::Tensor targets = at::arange(rows).mul(7919).remainder(words);
    targets.slice(0, 3, rows, 11).fill_(kIgnoredTarget);
    trial.compare(fmt::format("{} rows of {} words", rows, words),
                  {trial.normal({rows, 64}), trial.normal({words, 64}).mul(0.3)},
                  [&](Compute compute, const Tensors& given) {
                    const TokenScores scores =
                        cross_entropy(compute, given[0], given[1], targets, Wanted::gradients);
                    return Tensors{scores.losses, scores.gradient, given[1].grad()};
                  });
  }
  return trial.finding();
}

Finding try_layers(Trial& trial, bool small) {
  for (const auto& [rows, width] :
       {std::pair{1, 8}, {63, 100}, small ? std::pair{130, 128} : std::pair{4096, 768}}) {
    const Tensors inputs = {trial.normal({2, rows, width}),
                            trial.normal({width, width}).div(std::sqrt(width)),
                            trial.normal({width}), trial.normal({width}), trial.normal({width})};
    for (const cpu::Curve curve : {cpu::Curve::gelu, cpu::Curve::gelu_tanh, cpu::Curve::silu}) {
      trial.compare(
          fmt::format("{} rows of {}", rows, width), inputs,
          [&](Compute compute, const Tensors& t) {
            const Weights layer{t[1], t[2]};
            const at::Tensor normed =
                normalise(compute, t[0], {t[3], curve == cpu::Curve::silu ? at::Tensor() : t[4]},
                          1e-5, curve != cpu::Curve::silu, /*for_products=*/true);
            const at::Tensor inner = activated_linear(compute, normed, layer, curve);
            return with_gradients(linear(compute, inner, layer, t[0]),
                                  {t.begin(), t.end() - (curve == cpu::Curve::silu ? 1 : 0)});
          });
    }
  }
  return trial.finding();
}

Finding try_dropout(Trial& trial, bool /*small*/) {
  const Dropout dropout{0.3, RandomKey(1), kSampleIds};
  const at::Tensor ones = at::ones({2, 3, 63, 528});
  const at::Tensor found =
      dropout.apply(trial.fused(), trial.fused().for_product(ones.to(trial.device())), 5);
  const bool same = found.cpu().ne(0).equal(dropout.apply({}, ones, 5).ne(0));
  return {.sound = same,
          .detail = same ? "the masks are the CPU's" : "the masks are not the CPU's"};
}

}  // namespace

void check_kernels(const Checkup& checkup) {
  const auto processor = open_processor(checkup.spec(), checkup.resources);
  for (const bool bf16 : {false, true}) {
    for (const auto& [name, check] : {std::pair{"attention", &try_attention},
                                      {"cross-entropy", &try_cross_entropy},
                                      {"layers", &try_layers},
                                      {"dropout", &try_dropout}}) {
      if (!bf16 || checkup.has_bf16()) {
        checkup.attempt(fmt::format("{}, {}", name, bf16 ? "bf16" : "float32"), [&] {
          Trial trial(*processor, bf16);
          return check(trial, checkup.small);
        });
      }
    }
  }
}

}  // namespace posweep
