#include "trainer/evaluation/distances.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "encodings/score_terms.h"

namespace posweep {
namespace {

constexpr std::int64_t kTokens = 512;
constexpr std::int64_t kMaxHeads = 8;

/// 0, 1, 2, 3, 4, 6, 9 and so on, and then the length.
std::vector<std::int64_t> band_edges(std::int64_t length) {
  std::vector<std::int64_t> edges = {0};
  while (edges.back() < length) {
    edges.push_back(std::min(length, std::max(edges.back() + 1, edges.back() * 3 / 2)));
  }
  return edges;
}

/// Accumulates `sums` [2, 2T], indexed by distance + T. Row 0 sums the attention probabilities,
/// averaged over batch and heads, and row 1 counts the (query, key) pairs.
class Observer final : public Encoding {
 public:
  Observer(std::int64_t length, at::Device device)
      : sums(at::zeros({2, 2 * length}, at::TensorOptions(device))) {}

  EncodingTraits traits() const override { return {.works_on_blocks = true}; }

  at::Tensor adjust_output(const at::Tensor& output, const at::Tensor& probabilities,
                           const AttentionBlock& block,
                           const EncodingContext& context) const override {
    const at::Tensor indices = block.distances.flatten() + context.length;
    const at::Tensor mean = probabilities.flatten(0, 1).mean(0).flatten().to(at::kFloat);
    sums[0].index_add_(0, indices, mean);
    sums[1].index_add_(0, indices, mean.new_ones(mean.sizes()));
    return output;
  }

  at::Tensor sums;
};

/// [H, T] by distance, as the last query sees it; undefined where the layer has none.
at::Tensor bias_of_layer(const Encoding& whole, const EncodingContext& context,
                         const StepSpec& spec) {
  const ModelShape shape = spec.shape();
  const at::TensorOptions options(context.device);
  const std::int64_t length = context.length;
  const at::Tensor distances = at::arange(length, options.dtype(at::kLong));
  std::vector<const Encoding*> acting;
  whole.list_for_layer(context.layer, acting);
  at::Tensor sum;
  const auto add = [&](const at::Tensor& more) {
    sum = sum.defined() && more.defined() ? sum + more : (more.defined() ? more : sum);
  };
  double scale = spec.model.scale_scores ? 1 / std::sqrt(shape.head_width) : 1;
  for (const Encoding* encoding : acting) {
    scale *= encoding->score_factor();
  }
  for (const Encoding* encoding : acting) {
    add(encoding->distance_bias(distances, context));
    if (!encoding->traits().works_on_blocks) {
      continue;
    }
    const at::Tensor keys = at::zeros({1, shape.heads, length, shape.head_width}, options);
    const AttentionBlock last{
        .queries = keys.narrow(2, 0, 1), .keys = keys, .first_query = length - 1};
    for (const ScoreTerm& term :
         encoding->score_terms(at::zeros({1, length, shape.width}, options), scale, context)) {
      const auto* relative = std::get_if<RelativeKeys>(&term);
      if (std::holds_alternative<DistanceNetwork>(term) ||
          (relative != nullptr && relative->offset.defined())) {
        add(add_to_scores(term, at::zeros({1, shape.heads, 1, length}, options), last)[0]
                .squeeze(1)
                .flip(1));
      }
    }
  }
  return sum;
}

}  // namespace

std::vector<Metric> distance_profiles(const Evaluation& evaluation) {
  const c10::NoGradGuard no_graph;
  const Replicas& replicas = evaluation.replicas;
  const ModelShape shape = replicas.spec().shape();
  const std::int64_t length = evaluation.length;
  const WindowPlan plan = evaluation.disjoint_windows();
  const std::int64_t windows = std::min(std::max<std::int64_t>(1, kTokens / length),
                                        evaluation.dataset.window_count(Split::valid, plan));
  const Observer observer(length, replicas.device());
  at::Tensor bias;
  for (std::int64_t first = 0; first < windows; ++first) {
    const Batch batch = evaluation.dataset.evaluation_batch(Split::valid, plan, first, 1);
    DeviceBatch shown(batch, replicas.device(), RandomKey(replicas.spec().seed).with("evaluation"),
                      /*training=*/false);
    shown.observer = &observer;
    replicas.model().hidden(shown);
    EncodingContext context = shown.context;
    context.train_length = shape.train_length;
    context.causal = shape.causal;
    for (; first == 0 && context.layer < shape.layers; ++context.layer) {
      if (const at::Tensor own =
              bias_of_layer(replicas.model().encoding(), context, replicas.spec());
          own.defined()) {
        bias = bias.defined() ? bias + own : own;
      }
    }
  }
  const at::Tensor sums = observer.sums.cpu().narrow(1, length, length);
  bias = bias.defined() ? (bias - bias.narrow(1, 0, 1)).div(shape.layers).cpu() : bias;
  std::vector<Metric> rows;
  const std::vector<std::int64_t> edges = band_edges(length);
  for (std::size_t band = 0; band + 1 < edges.size(); ++band) {
    const std::string distance = std::to_string(edges[band]);
    const at::Tensor total = sums.slice(1, edges[band], edges[band + 1]).sum(1);
    rows.push_back(evaluation.row("", "attention", distance,
                                  total[0].item<double>() / total[1].item<double>()));
    const std::int64_t shown = bias.defined() ? std::min(shape.heads, kMaxHeads) : 0;
    for (std::int64_t i = 0; i < shown; ++i) {
      const std::int64_t head = i * shape.heads / shown;
      rows.push_back(evaluation.row("", fmt::format("bias_{}", head), distance,
                                    bias[head][edges[band]].item<double>()));
    }
  }
  return rows;
}

}  // namespace posweep
