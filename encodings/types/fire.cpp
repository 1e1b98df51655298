#include <ATen/ops/addmm.h>

#include "encodings/encoding.h"
#include "encodings/perceptron.h"

namespace posweep {
namespace {

/// bias = MLP(g(|distance|) / (g(max(reach, |m| threshold)) + 1e-6)), with g(x) = ln(1 + |c| x),
/// c and m learned. The reach is the distance to the farthest key that the query sees: under the
/// causal mask, its position.
class Fire final : public Encoding {
 public:
  explicit Fire(const EncodingSetup& setup)
      : threshold_(setup.options.number("threshold", 512, Range::above(0),
                                        "shorter contexts count as this long, at first")),
        shared_(setup.options.flag("shared", false, "the same parameters in all layers")),
        network_(setup, 1, shared_),
        c_(setup.parameters.declare_by_layer("c", {1}, Init::constant(0.1), Role::other, shared_)),
        multiplier_(setup.parameters.declare_by_layer("multiplier", {1}, Init::constant(1),
                                                      Role::other, shared_)) {}

  bool works_on_blocks() const override { return true; }
  VariesWith varies_with() const override { return VariesWith::tensors; }

  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    const std::int64_t layer = context.layer;
    const at::Tensor far = block.distances.abs().to(scores.scalar_type());
    const at::Tensor reach = context.causal ? far.narrow(1, 0, 1) : far.amax(1, /*keepdim=*/true);
    const at::Tensor c = (*c_.at(layer)).abs();
    const at::Tensor span = reach.maximum((*multiplier_.at(layer)).abs() * threshold_);
    const at::Tensor shares = (c * far).log1p() / ((c * span).log1p() + 1e-6);
    const at::Tensor hidden = at::addmm((*network_.hidden_bias.at(layer)).unsqueeze(1),
                                        *network_.hidden_weight.at(layer), shares.view({1, -1}))
                                  .relu_();
    return scores + (*network_.output_weight.at(layer)).mm(hidden).unflatten(1, far.sizes());
  }

 private:
  double threshold_;
  bool shared_;
  ScorePerceptron network_;
  LayerParameter c_;
  LayerParameter multiplier_;
};

}  // namespace

EncodingType fire_encoding() {
  return describe_encoding<Fire>(
      "fire", "A small network of the distance as a share of the context (Li et al. 2024)");
}

}  // namespace posweep
