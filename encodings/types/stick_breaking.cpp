#include <ATen/ops/layer_norm.h>

#include "encodings/encoding.h"

namespace posweep {
namespace {

/// Key j's weight is sigmoid(score_ij) times 1 - sigmoid(score_it) for each later key t before i.
/// The authors' layer gives the weight that is left to a learned value, and normalises each head.
class Sticks final : public Encoding {
 public:
  explicit Sticks(const EncodingSetup& setup)
      : attend_current_(setup.options.flag("attend_current", false, "a token sees itself too")),
        heads_(setup.shape.heads) {
    const ParameterScope& scope = setup.parameters;
    const std::vector<std::int64_t> by_head = {heads_, setup.shape.head_width};
    if (setup.options.flag("remainder", false, "a learned value takes the weight that is left")) {
      remainder_ = scope.declare_by_layer("remainder", by_head, Init::constant(0));
    }
    if (setup.options.flag("head_norm", false, "a LayerNorm on each head's output")) {
      gain_ = scope.declare_by_layer("gain", by_head, Init::constant(1));
      bias_ = scope.declare_by_layer("bias", by_head, Init::constant(0));
    }
    require_causal(setup, "it hands out weight from the query backward");
    if (setup.shape.sinks) {
      setup.options.reject("type",
                           "cannot be used with model.sinks: stick-breaking has no softmax for a "
                           "sink to join, and leaves weight unused by itself");
    }
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::length, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& /*input*/, double /*scale*/,
                                     const EncodingContext& /*context*/) const override {
    return {StickBreaking{attend_current_}};
  }

  at::Tensor remainder(const EncodingContext& context) const override {
    return remainder_.empty() ? at::Tensor() : *remainder_.at(context.layer);
  }

  at::Tensor adjust_heads(const at::Tensor& heads, const EncodingContext& context) const override {
    if (gain_.empty()) {
      return heads;
    }
    const at::Tensor gain = *gain_.at(context.layer);
    const at::Tensor apart = heads.unflatten(2, {heads_, -1}).to(gain.scalar_type());
    return (at::layer_norm(apart, {apart.size(3)}) * gain + *bias_.at(context.layer)).flatten(2);
  }

 private:
  bool attend_current_;
  std::int64_t heads_;
  LayerParameter remainder_;
  LayerParameter gain_;
  LayerParameter bias_;
};

}  // namespace

EncodingType stick_breaking_encoding() {
  return describe_encoding<Sticks>(
      "stick-breaking", "Nearer keys take their weight first, with no softmax (Tan et al. 2024)");
}

}  // namespace posweep
