#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/frequencies.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// The score gains u . k_j + (q_i + v) . (projection R), scaled like the rest. R holds the sines,
/// then the cosines, of the distance times base^(-2k / W); u and v are learned for each head.
class TransformerXl final : public Encoding {
 public:
  explicit TransformerXl(const EncodingSetup& setup)
      : shape_(setup.shape),
        base_(setup.options.number("base", 10000, Range::above(1), "of the wavelengths")) {
    const bool shared = setup.options.flag("shared", true, "the same u and v in all layers");
    const Init init = Init::normal(setup.options.number("init_std", 0.02, Range::at_least(0),
                                                        "of the parameters' first values"));
    const ParameterScope& scope = setup.parameters;
    const std::vector<std::int64_t> by_head = {shape_.heads, shape_.head_width};
    u_ = scope.declare_by_layer("u", by_head, init, Role::other, shared);
    v_ = scope.declare_by_layer("v", by_head, init, Role::other, shared);
    projection_ =
        scope.with_fan_in(FanIn::width_to_width)
            .declare_by_layer("projection", {shape_.heads * shape_.head_width, shape_.width}, init);
    read_lr_scale(setup);
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& input, double scale,
                                     const EncodingContext& context) const override {
    const at::Tensor waves =
        sines_then_cosines(relative_positions(context),
                           geometric_frequencies(shape_.width, base_, context.device))
            .narrow(1, 0, shape_.width)
            .to(input.scalar_type());
    const at::Tensor keys =  // [H, 2T, D]
        (*projection_.at(context.layer)).mm(waves.t()).unflatten(0, {shape_.heads, -1}).mT();
    return {KeyBias{*u_.at(context.layer) * scale},
            RelativeKeys{{keys}, scale, *v_.at(context.layer)}};
  }

 private:
  ModelShape shape_;
  double base_;
  LayerParameter u_;
  LayerParameter v_;
  LayerParameter projection_;
};

}  // namespace

EncodingType transformer_xl_encoding() {
  return describe_encoding<TransformerXl>(
      "transformer-xl", "Projected sinusoids of the distance as second keys (Dai et al. 2019)");
}

}  // namespace posweep
