#include <ATen/ops/linear.h>
#include <ATen/ops/log_sigmoid.h>

#include "encodings/encoding.h"

namespace posweep {
namespace {

/// For each head, f_t = sigmoid(weight . x_t + bias) of the layer's input. The score gains the sum
/// of ln f_t for t = j + 1 to i.
class Fox final : public Encoding {
 public:
  explicit Fox(const EncodingSetup& setup) {
    const double deviation =
        setup.options.number("init_std", 0.02, Range::at_least(0), "of the gates' first weights");
    const double bias = setup.options.number(
        "init_bias", 0, Range::between(-30, 30).as_main_setting({0, 2, /*linear=*/true}),
        "the gates' first bias; a higher one forgets less");
    require_causal(setup, "its gates forget the past");
    weight_ = setup.parameters.with_fan_in(FanIn::width)
                  .declare_by_layer("weight", {setup.shape.heads, setup.shape.width},
                                    Init::normal(deviation));
    bias_ = setup.parameters.declare_by_layer("bias", {setup.shape.heads}, Init::constant(bias));
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& input, double /*scale*/,
                                     const EncodingContext& context) const override {
    const at::Tensor gates =
        at::linear(input, *weight_.at(context.layer), *bias_.at(context.layer));
    return {KeyDecay{at::log_sigmoid(gates).transpose(1, 2).cumsum(2, at::kDouble)}};
  }

 private:
  LayerParameter weight_;
  LayerParameter bias_;
};

}  // namespace

EncodingType fox_encoding() {
  return describe_encoding<Fox>(
      "fox", "A forget gate per token, which dims all keys before it (Lin et al. 2025)");
}

}  // namespace posweep
