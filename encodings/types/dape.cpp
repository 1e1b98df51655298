#include <ATen/ops/baddbmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/leaky_relu.h>

#include <algorithm>

#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/perceptron.h"
#include "encodings/read.h"
#include "support/text.h"

namespace posweep {
namespace {

std::unique_ptr<Encoding> read_bias(const EncodingSetup& setup) {
  const std::vector<std::string> allowed = {"kerple", "alibi", "fire", "t5", "sandwich"};
  const Config fallback = Config::text(allowed.front());
  const Config* given = setup.options.take(
      "bias",
      "the encoding to correct, with its options; by default the first of: " + join(allowed, ", "));
  const Config& entry = given == nullptr ? fallback : *given;
  const std::string& type = setup.table.find(entry.is_map() ? entry.at("type") : entry).name;
  if (std::ranges::find(allowed, type) == allowed.end()) {
    setup.options.refuse("bias",
                         "cannot be " + quote(type) + "; choose from: " + join(allowed, ", "));
  }
  EncodingSettings settings;
  auto bias =
      read_encoding(entry, setup.shape, setup.parameters.nested("bias"), setup.table, &settings);
  const bool as_by_default = type == allowed.front() && settings.identity.entries().size() == 1;
  setup.options.record("bias", settings.resolved, as_by_default ? Config() : settings.identity);
  return bias;
}

/// For each pair of query and key, score + bias + MLP(all heads' scores, all heads' biases).
class Dape final : public Encoding {
 public:
  explicit Dape(const EncodingSetup& setup)
      : bias_(read_bias(setup)), network_(setup, 2 * setup.shape.heads, /*shared=*/false) {}

  bool works_on_blocks() const override { return true; }

  /// It asks for the bias in every block, so one that copies from the host would do so each time.
  VariesWith varies_with() const override {
    return bias_->varies_with() == VariesWith::tensors ? VariesWith::tensors : VariesWith::anything;
  }

  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    const auto for_each_row = [&](const LayerParameter& weight) {
      return (*weight.at(context.layer)).expand({scores.size(0), -1, -1});
    };
    const at::Tensor bias = bias_of(scores, block, context);
    at::Tensor hidden = at::baddbmm((*network_.hidden_bias.at(context.layer)).unsqueeze(1),
                                    for_each_row(network_.hidden_weight),
                                    at::cat({scores, bias.expand_as(scores)}, 1).flatten(2));
    return at::baddbmm((scores + bias).flatten(2), for_each_row(network_.output_weight),
                       at::leaky_relu_(hidden))
        .view_as(scores);
  }

  void constrain() const override { bias_->constrain(); }

 private:
  /// [H, Q, K]
  at::Tensor bias_of(const at::Tensor& scores, const AttentionBlock& block,
                     const EncodingContext& context) const {
    if (bias_->works_on_blocks()) {
      return bias_->adjust_scores(scores.new_zeros({}), block, context);
    }
    const at::Tensor by_distance =
        bias_->distance_bias(falling_distances(block, context), context).to(scores.scalar_type());
    return spread_over_keys(by_distance.unsqueeze(1).expand({-1, scores.size(2), -1}));
  }

  std::unique_ptr<Encoding> bias_;
  ScorePerceptron network_;
};

}  // namespace

EncodingType dape_encoding() {
  return describe_encoding<Dape>(
      "dape", "A small network that corrects a bias by the scores (Zheng et al. 2024)");
}

}  // namespace posweep
