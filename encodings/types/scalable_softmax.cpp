#include "encodings/encoding.h"

namespace posweep {
namespace {

/// A query is multiplied by s ln n, where it sees n keys, and s is learned for each head.
class ScalableSoftmax final : public Encoding {
 public:
  explicit ScalableSoftmax(const EncodingSetup& setup)
      : s_(setup.parameters.declare_by_layer(
            "s", {setup.shape.heads},
            Init::constant(setup.options.number("init", 1, Range::above(0).as_main_setting({1, 2}),
                                                "the first s")))) {}

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::length, .transforms = true};
  }

  QueriesAndKeys transform(const QueriesAndKeys& given,
                           const EncodingContext& context) const override {
    const at::Tensor s = *s_.at(context.layer);
    const at::Tensor spans = context.spans();
    const at::Tensor seen = (context.causal ? context.positions() + 1 : spans[1]) - spans[0];
    const at::Tensor factors = s.unsqueeze(1) * seen.to(s.scalar_type()).log().unsqueeze(1);
    return {given.queries * factors.unsqueeze(3), given.keys};
  }

 private:
  LayerParameter s_;
};

}  // namespace

EncodingType scalable_softmax_encoding() {
  return describe_encoding<ScalableSoftmax>(
      "scalable-softmax", "Scales scores by the log of the number of keys (Nakanishi 2025)");
}

}  // namespace posweep
