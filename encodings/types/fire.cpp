#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/main_settings.h"
#include "encodings/perceptron.h"

namespace posweep {
namespace {

/// bias = MLP(g(|distance|) / (g(max(reach, |m| threshold)) + 1e-6)), with g(x) = ln(1 + |c| x),
/// c and m learned. The reach is the distance to the farthest key that the query sees: under the
/// causal mask alone, its position.
class Fire final : public Encoding {
 public:
  explicit Fire(const EncodingSetup& setup)
      : threshold_(setup.options.number("threshold", 512, Range::above(0),
                                        "shorter contexts count as this long, at first")),
        shared_(setup.options.flag("shared", false, "the same parameters in all layers")),
        network_(setup, 1, shared_),
        c_(setup.parameters.declare_by_layer("c", {1}, Init::constant(0.1), Role::other, shared_)),
        multiplier_(setup.parameters.declare_by_layer("multiplier", {1}, Init::constant(1),
                                                      Role::other, shared_)) {
    read_lr_scale(setup);
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& /*input*/, double /*scale*/,
                                     const EncodingContext& context) const override {
    // Use float64: c's gradient is a small difference between the terms from the two uses of g.
    const at::ScalarType type = (*c_.at(context.layer)).scalar_type();
    const at::Tensor c = (*c_.at(context.layer)).to(at::kDouble).abs();
    const at::Tensor to_ends = context.spans() - context.positions();
    const at::Tensor reach = context.causal ? -to_ends[0] : (-to_ends[0]).maximum(to_ends[1] - 1);
    const at::Tensor span =
        reach.to(c.scalar_type()).maximum((*multiplier_.at(context.layer)).abs() * threshold_);
    return {DistanceNetwork{network_.of(context.layer),
                            (c * relative_positions(context).abs()).log1p().to(type),
                            ((c * span).log1p() + 1e-6).reciprocal().to(type)}};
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
