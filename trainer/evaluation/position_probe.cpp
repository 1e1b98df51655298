#include "trainer/evaluation/position_probe.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/model/parts.h"
#include "trainer/optim/optimizer.h"

namespace posweep {
namespace {

constexpr std::int64_t kMaxTestWindows = 256;

/// Tokens per forward pass. It is fixed, so that the summation order is the same for any rank
/// count.
constexpr std::int64_t kTokensPerPass = 2048;

/// Linear(W, 2W), ReLU, Linear(2W, length), without biases.
struct Probe {
  std::int64_t layer = 0;
  Parameter inner;
  Parameter outer;
  /// Brings the layer's outputs to unit size. Without biases this changes how fast the probe
  /// learns, but not what it can learn.
  double input_scale = 0;
};

/// The probes of some layers of one model, which share its forward passes.
class Probes {
 public:
  Probes(const Evaluation& evaluation, const Replicas& model, IndexRange layers)
      : evaluation_(evaluation),
        model_(model),
        probes_(declare(layers)),
        layout_(parameters_),
        values_(at::zeros({layout_.size()}, model.values().options())),
        gradients_(values_.new_zeros(values_.sizes())) {
    const c10::NoGradGuard no_graph;
    layout_.initialise(values_, model.spec().seed);
    layout_.bind(parameters_, values_, gradients_);
  }

  void train() {
    const ProbeOptions& options = evaluation_.options.probe;
    const OptimizerOptions adam{.rule = adamw(0.9, 0.98, 1e-8),
                                .lr = options.lr,
                                .decay = Decay::linear,
                                .warmup = 0.05,
                                .weight_decay = 0.01};
    Optimizer optimizer(adam, options.steps, layout_, {0, layout_.size()}, values_, gradients_);
    const std::int64_t rows = divide_up(options.batch_tokens, evaluation_.length);
    for (std::int64_t step = 1; step <= options.steps; ++step) {
      gradients_.zero_();
      in_passes({(step - 1) * rows, rows}, [&](IndexRange part) {
        add_gradients(evaluation_.dataset.training_batch(model_.spec().seed, evaluation_.length,
                                                         part.first, part.count));
      });
      const c10::NoGradGuard no_graph;
      optimizer.update(step, values_.new_full({}, rows * evaluation_.length));
    }
  }

  /// Writes each probe's mean error to `by_layer`.
  void test(std::int64_t windows, std::span<double> by_layer) {
    const c10::NoGradGuard no_graph;
    in_passes({0, windows}, [&](IndexRange part) {
      const Batch batch = evaluation_.dataset.evaluation_batch(
          evaluation_.split, evaluation_.disjoint_windows(), part.first, part.count);
      const Tensors outputs = layer_outputs(batch);
      const at::Tensor truth = positions(batch);
      for (Probe& probe : probes_) {
        const at::Tensor best =
            kernels_->cross_entropy(hidden(probe, outputs), *probe.outer, truth, HeadOutput::best)
                .best;
        by_layer[probe.layer] += (best.cpu() - truth).abs().sum().item<double>();
      }
    });
    for (const Probe& probe : probes_) {
      by_layer[probe.layer] /= static_cast<double>(windows * evaluation_.length);
    }
  }

 private:
  std::vector<Probe> declare(IndexRange layers) {
    const std::int64_t width = model_.spec().model.width;
    std::vector<Probe> probes;
    for (std::int64_t layer = layers.first; layer < layers.end(); ++layer) {
      const auto scope = ParameterScope(parameters_, 0).nested(fmt::format("probe.{}", layer));
      const auto matrix = [&](const char* name, std::int64_t in, std::int64_t out) {
        return scope.declare(name, {out, in}, xavier_init(in, out), Role::matrix);
      };
      probes.push_back({layer, matrix("inner", width, 2 * width),
                        matrix("outer", 2 * width, evaluation_.length)});
    }
    return probes;
  }

  void in_passes(IndexRange rows, const std::function<void(IndexRange)>& task) const {
    const std::int64_t passes =
        divide_up(rows.count, std::max<std::int64_t>(1, kTokensPerPass / evaluation_.length));
    for (std::int64_t pass = 0; pass < passes; ++pass) {
      evaluation_.group.failures.check_in();
      task(rows.part(pass, passes));
    }
  }

  Tensors layer_outputs(const Batch& batch) const {
    const c10::NoGradGuard no_graph;
    const RandomKey random = RandomKey(model_.spec().seed).with("evaluation");
    Tensors outputs;
    model_.model().hidden(DeviceBatch(batch, model_.device(), random, /*training=*/false),
                          &outputs);
    return outputs;
  }

  static at::Tensor positions(const Batch& batch) {
    return at::arange(batch.length, at::kLong).repeat({batch.rows});
  }

  static at::Tensor hidden(Probe& probe, const Tensors& outputs) {
    const at::Tensor input = outputs.at(probe.layer).flatten(0, 1).to(at::kFloat);
    if (probe.input_scale == 0) {
      probe.input_scale = 1 / std::sqrt(input.square().mean().item<double>() + 1e-30);
    }
    return (input * probe.input_scale).mm((*probe.inner).t()).relu();
  }

  void add_gradients(const Batch& batch) {
    const Tensors outputs = layer_outputs(batch);
    const at::Tensor truth = positions(batch);
    const c10::AutoGradMode with_graph(true);
    for (Probe& probe : probes_) {
      const at::Tensor inner = hidden(probe, outputs);
      inner.backward(
          kernels_->cross_entropy(inner, *probe.outer, truth, HeadOutput::gradients).gradient);
    }
  }

  const Evaluation& evaluation_;
  const Replicas& model_;
  std::unique_ptr<Kernels> kernels_ = fused_kernels(model_.device(), at::kFloat);
  ParameterList parameters_;
  std::vector<Probe> probes_;
  FlatLayout layout_;
  at::Tensor values_;
  at::Tensor gradients_;
};

/// Returns the trained model's error by layer, then the untrained model's. Each rank gets whole
/// probes, not a share of the rows, so the results do not depend on the number of ranks.
std::vector<double> measure_errors(const Evaluation& evaluation, std::int64_t layers,
                                   std::int64_t windows) {
  const ProcessGroup group = evaluation.group;
  const Replicas& trained = evaluation.replicas;
  std::vector<double> errors(2 * layers);
  const auto probe = [&](const Replicas& model, IndexRange own, std::int64_t offset) {
    Probes probes(evaluation, model, {own.first - offset, own.count});
    probes.train();
    probes.test(windows, std::span(errors).subspan(offset, layers));
  };
  const IndexRange own = IndexRange{0, 2 * layers}.part(group.rank(), group.size());
  group.failures.attempt([&] {
    if (const IndexRange share = overlap(own, {0, layers}); share.count > 0) {
      probe(trained, share, 0);
    }
    if (const IndexRange share = overlap(own, {layers, layers}); share.count > 0) {
      Replicas untrained(trained.spec(), trained.model().vocabulary_size(), {}, trained.device());
      untrained.initialise();
      probe(untrained, share, layers);
    }
  });
  group.failures.throw_if_any_failed();
  group.communicator.sum(errors);
  return errors;
}

}  // namespace

std::vector<Metric> probe_errors(const Evaluation& evaluation) {
  const std::int64_t layers = evaluation.replicas.spec().model.layers + 1;
  const std::int64_t windows = std::min(evaluation.whole_windows(), kMaxTestWindows);
  const std::vector<double> errors = evaluation.model_takes_length() && windows > 0
                                         ? measure_errors(evaluation, layers, windows)
                                         : std::vector(2 * layers, kNotApplicable);
  const ProbeOptions& options = evaluation.options.probe;
  const std::string protocol =
      fmt::format("probe steps={} batch_tokens={} lr={} windows={}", options.steps,
                  options.batch_tokens, options.lr, windows);
  std::vector<Metric> metrics;
  metrics.reserve(errors.size() + 1);
  for (std::int64_t index = 0; index < 2 * layers; ++index) {
    metrics.push_back(evaluation.row(protocol,
                                     index < layers ? "probe_error" : "probe_error_untrained",
                                     std::to_string(index % layers), errors[index]));
  }
  // The mean of |i - j| over all pairs of positions.
  const auto length = static_cast<double>(evaluation.length);
  metrics.push_back(
      evaluation.row(protocol, "probe_error_chance", "", ((length * length) - 1) / (3 * length)));
  return metrics;
}

}  // namespace posweep
