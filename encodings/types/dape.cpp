#include <algorithm>

#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/perceptron.h"
#include "encodings/read.h"
#include "encodings/score_terms.h"
#include "support/text.h"

namespace posweep {
namespace {

std::unique_ptr<Encoding> read_bias(const EncodingSetup& setup) {
  const std::vector<std::string> allowed = {"kerple", "alibi", "fire", "t5", "sandwich"};
  const Config default_value = Config::text(allowed.front());
  const Config* given = setup.options.take(
      "bias",
      "the encoding to correct, with its options; by default the first of: " + join(allowed, ", "));
  const Config& entry = given == nullptr ? default_value : *given;
  const std::string& type = find_encoding(entry.is_map() ? entry.at("type") : entry).name;
  if (std::ranges::find(allowed, type) == allowed.end()) {
    setup.options.reject("bias",
                         "cannot be " + quote(type) + "; choose from: " + join(allowed, ", "));
  }
  EncodingSettings settings;
  auto bias = read_encoding(entry, setup.shape, setup.parameters.nested("bias"), &settings);
  const bool as_by_default = type == allowed.front() && settings.identity.entries().size() == 1;
  setup.options.record("bias", settings.resolved, as_by_default ? Config() : settings.identity);
  return bias;
}

/// For each pair of query and key, score + bias + MLP(all heads' scores, all heads' biases).
class Dape final : public Encoding {
 public:
  explicit Dape(const EncodingSetup& setup)
      : bias_(read_bias(setup)), network_(setup, 2 * setup.shape.heads, /*shared=*/false) {}

  /// DAPE recomputes the bias in every step. A bias that is not VariesWith::tensors may copy from
  /// the host each time, which rules out a CUDA graph.
  EncodingTraits traits() const override {
    const bool on_device = bias_->traits().varies_with == VariesWith::tensors;
    return {.varies_with = on_device ? VariesWith::tensors : VariesWith::anything,
            .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& input, double scale,
                                     const EncodingContext& context) const override {
    if (bias_->traits().works_on_blocks) {
      return Encoding::score_terms(input, scale, context);
    }
    const at::Tensor bias = bias_->distance_bias(relative_positions(context), context);
    return {ScoreNetwork{network_.of(context.layer), bias.to(input.scalar_type())}};
  }

  /// For a bias that is no function of the distance alone.
  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    at::Tensor bias = scores.new_zeros({});
    for (const ScoreTerm& term : bias_->score_terms(block.input, block.scale, context)) {
      bias = add_to_scores(term, bias, block);
    }
    return correct_scores(network_.of(context.layer), scores, bias);
  }

  void constrain() const override { bias_->constrain(); }

 private:
  std::unique_ptr<Encoding> bias_;
  ScorePerceptron network_;
};

}  // namespace

EncodingType dape_encoding() {
  return describe_encoding<Dape>(
      "dape", "A small network that corrects a bias by the scores (Zheng et al. 2024)");
}

}  // namespace posweep
