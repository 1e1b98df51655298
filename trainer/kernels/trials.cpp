#include "trainer/kernels/trials.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "datasets/dataset.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

/// Returns an operation's results and its inputs' gradients. All inputs require a gradient.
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

class Trial {
 public:
  Trial(const KernelCase& tried, at::Device device, const DeviceKernels& offered)
      : case_(tried),
        device_(device),
        offered_(offered),
        fused_(fused_kernels(device, tried.has("float32") ? at::kFloat : at::kBFloat16, offered)) {}

  const TrialResult& result() const { return result_; }

  void attention() {
    // cuDNN picks its code by the run's own length, which may be too short to show much.
    const std::int64_t length = case_.size("length");
    attention_at(length);
    if (case_.operation() == "cudnn attention" && length < kTrialLength) {
      attention_at(kTrialLength);
    }
  }

  void rotation() {
    constexpr std::int64_t kLength = 13;  // each token has a program of its own
    const at::Tensor angles = normal({2, 1, kLength, case_.size("pairs")});
    AttentionProblem problem{.scale = 1 / std::sqrt(case_.size("width")),
                             .rotation = Rotation{angles[0].cos(), angles[0].sin(), angles[1].cos(),
                                                  angles[1].sin(), case_.has("neighbours")}};
    compare({normal({offered_.multiprocessors + 1, kLength, 3, case_.size("heads"),
                     case_.size("width")})},
            [&](const Kernels& kernels, const Tensors& t) { return attend(kernels, problem, t); });
  }

  void norm() {
    const std::int64_t width = case_.size("width");
    const auto stream = [&] { return normal({2, summed_rows(2048 / width + 1), width}); };
    compare({stream().add(1), stream(), normal({width}), normal({width})},
            [&](const Kernels& kernels, const Tensors& t) {
              Residual x{t[0], kernels.for_product(t[1]), dropout(0.2, 2)};
              const at::Tensor y = kernels.normalise_for_products(x, {{t[2], t[3]}, 1e-5});
              return and_gradients(y + x.sum, t);
            });
    compare({stream().add(1), normal({width})}, [&](const Kernels& kernels, const Tensors& t) {
      Residual x{t[0]};
      return and_gradients(kernels.normalise_for_products(x, {{t[1], {}}, 1e-5, false}), t);
    });
  }

  void activation() {
    constexpr std::int64_t kOuter = 32;
    const std::int64_t width = case_.size("width");
    const bool gated = case_.has("gated");
    const auto kind = static_cast<cpu::Activation>(case_.size("kind"));
    // The first product is exact in bf16 and never 0, so no rounding can switch a ReLU.
    const auto coarse = [&](at::IntArrayRef shape) { return normal(shape).round().div(2); };
    const std::int64_t inner = gated ? 2 * width : width;
    compare({coarse({2, summed_rows(2048 / width + 1), kOuter}), coarse({inner, kOuter}),
             coarse({inner}).add(0.125), normal({kOuter, width}).div(std::sqrt(width)),
             normal({kOuter})},
            [&](const Kernels& kernels, const Tensors& t) {
              const at::Tensor wide = kernels.activated_linear(t[0], {t[1], t[2]}, kind, gated);
              return and_gradients(kernels.total(kernels.add_linear(t[0], wide, {t[3], t[4]}, {})),
                                   t);
            });
  }

  void dropout() {
    const Dropout by_head = dropout(0.3, 2, 3).from_row(5);
    const at::Tensor x = normal({2, 3, summed_rows(1), 528}).abs().add(1);
    const at::Tensor on_cpu =
        fused_kernels(at::kCPU, at::kFloat)->drop(x.cpu(), {by_head.rate, by_head.keys.cpu()});
    if (!fused_->drop(x, by_head).ne(0).equal(on_cpu.ne(0).to(device_))) {
      fail("the masks are not the CPU's");
    }
    const Dropout by_sample = dropout(0.3, 2);
    const auto stream = [&] { return normal({2, summed_rows(8), 48}); };
    compare({stream(), stream()}, [&](const Kernels& kernels, const Tensors& t) {
      const at::Tensor branch = kernels.drop(kernels.for_product(t[1]), by_sample.from_row(7));
      return and_gradients(kernels.total({t[0], branch, by_sample}), t);
    });
  }

  void cross_entropy() {
    const std::int64_t rows = (2 * offered_.multiprocessors) + 13;
    const std::int64_t vocabulary = case_.size("vocabulary");
    const at::Tensor targets = at::arange(rows).mul(7919).remainder(vocabulary);
    targets.slice(0, 3, rows, 11).fill_(kIgnoredTarget);
    compare({normal({rows, 64}), normal({vocabulary, 64}).mul(0.3)}, [&](const Kernels& kernels,
                                                                         const Tensors& t) {
      const TokenScores scores = kernels.cross_entropy(t[0], t[1], targets, HeadOutput::gradients);
      return Tensors{scores.losses, scores.gradient, t[1].grad()};
    });
  }

 private:
  at::Tensor normal(at::IntArrayRef shape) { return at::randn(shape, generator_).to(device_); }

  Dropout dropout(double rate, std::int64_t samples, std::int64_t heads = 1) const {
    std::vector<std::int64_t> ids(samples);
    std::iota(ids.begin(), ids.end(), 1'000'000'000'000);
    return {rate, upload(dropout_keys(RandomKey(1), ids, heads), device_)};
  }

  /// Rows per sample, such that with two samples each summing program gets at least three tiles.
  std::int64_t summed_rows(std::int64_t tile) const {
    return (3 * offered_.summing_programs() * tile / 2) + 1;
  }

  void attention_at(std::int64_t length) {
    constexpr std::int64_t kHeads = 2;
    const std::int64_t width = case_.size("width");
    // Two programs of 128 queries for each multiprocessor, since a race needs a busy card.
    const std::int64_t samples =
        divide_up(2 * offered_.multiprocessors * 128, kHeads * std::max(length, kTrialLength));
    Tensors inputs = {normal({samples, length, 3, kHeads, width})};
    AttentionProblem problem{.qkv = inputs[0],
                             .scale = 1 / std::sqrt(width),
                             .causal = !case_.has("both ways"),
                             .window = case_.has("window") ? (2 * length / 3) + 1 : 0};
    if (case_.has("window") || case_.has("documents")) {
      EncodingContext context{
          .length = length, .random = RandomKey(), .device = device_, .window = problem.window};
      if (const std::int64_t cut = length / 5; case_.has("documents")) {
        const at::Tensor later = at::arange(length, at::TensorOptions(device_)).ge(cut);
        context.documents = at::stack({later * cut, later * (length - cut) + cut})
                                .unsqueeze(1)
                                .expand({-1, samples, -1});
      }
      problem.spans = context.spans();
    }
    if (case_.has("dropout")) {
      problem.dropout = dropout(0.1, samples, kHeads);
    }
    for (const auto& [trait, shape] : std::map<std::string, std::vector<std::int64_t>>{
             {"bias", {kHeads, length - problem.first_distance()}},
             {"gates", {samples, kHeads, length}},
             {"sinks", {kHeads}}}) {
      if (case_.has(trait)) {
        inputs.push_back(normal(shape));
      }
    }
    compare(inputs, [&](const Kernels& kernels, const Tensors& t) {
      std::size_t next = 1;
      problem.bias = case_.has("bias") ? t[next++] : at::Tensor();
      if (case_.has("gates")) {  // Gates near 1, or distant tiles would have no weight.
        const at::Tensor gates = t[next++].add(std::log(length)).sigmoid();
        problem.terms = {KeyDecay{gates.log().cumsum(2, at::kDouble)}};
      }
      problem.sinks = case_.has("sinks") ? t[next] : at::Tensor();
      return attend(kernels, problem, t);
    });
  }

  Tensors attend(const Kernels& kernels, AttentionProblem& problem, const Tensors& inputs) {
    problem.qkv = kernels.for_product(inputs[0]);
    if (&kernels == fused_.get()) {
      result_.attention = name_of(kernels.choose_attention(problem));
    }
    return and_gradients(kernels.attention(problem), inputs);
  }

  /// Fails if the fused operation's error is over twice the reference kernel's in the same
  /// precision. Errors are |x - exact| / |exact|, where exact is the reference's result in float64.
  void compare(const Tensors& inputs, const Operation& operation) {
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
    const Tensors reference = run(Kernels(fused_->narrow_type()), at::kFloat);
    const Tensors found = run(*fused_, at::kFloat);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // A result that is exactly 0, such as a lone key's bias gradient, has no relative error. Its
      // error is measured against the norm of the first input's gradient instead.
      const at::Tensor size = exact[i].norm().where(exact[i].ne(0).any(), exact[1].norm());
      const at::Tensor error = found[i].sub(exact[i]).norm() / size;
      // The reference can be nearly exact by luck, so a few roundings are always allowed.
      const at::Tensor allowed = (2 * reference[i].sub(exact[i]).norm() / size)
                                     .clamp_min(case_.has("float32") ? 1e-5 : 0x1p-7);
      result_.error = std::max(result_.error, error.item<double>());
      if (!error.le(allowed).item<bool>()) {
        fail(fmt::format("result {} errs by {:.1e}, but may by {:.1e}", i, error.item<double>(),
                         allowed.item<double>()));
      }
    }
    // PyTorch's fused attention may add in any order.
    const std::string& kernel = result_.attention;
    if (offered_.triton != nullptr && (kernel.empty() || kernel == "own" || kernel == "blocks") &&
        !std::ranges::equal(found, run(*fused_, at::kFloat), &at::Tensor::equal)) {
      fail("a second call gives other bits");
    }
  }

  void fail(const std::string& fault) {
    result_.fault = result_.fault.empty() ? fault : result_.fault;
  }

  const KernelCase& case_;
  at::Device device_;
  const DeviceKernels& offered_;
  std::unique_ptr<Kernels> fused_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  TrialResult result_;
};

}  // namespace

TrialResult try_case(const KernelCase& tried, at::Device device, const DeviceKernels& offered) {
  static const std::map<std::string, void (Trial::*)()> trials = {
      {"attention", &Trial::attention}, {"rotation", &Trial::rotation},
      {"norm", &Trial::norm},           {"activation", &Trial::activation},
      {"dropout", &Trial::dropout},     {"cross-entropy", &Trial::cross_entropy}};
  const auto found = trials.find(split(tried.operation(), ' ').back());
  if (found == trials.end()) {
    throw InputError(fmt::format("there is no operation {}", quote(tried.operation())));
  }
  const c10::AutoGradMode with_graph(true);
  Trial trial(tried, device, offered);
  (trial.*found->second)();
  return trial.result();
}

}  // namespace posweep
