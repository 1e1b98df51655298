#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/softplus.h>

#include <cmath>

#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// Each token gives each head a ratio f = 1 / (1 + softplus(weight . x + bias)), from the layer's
/// input x. Pair k of a query or key rotates by the sum of f^k over the tokens up to its own. The
/// bias starts where f is base^(-2 / D), and the weight at 0, so training starts from RoPE.
class Carope final : public Encoding {
 public:
  explicit Carope(const EncodingSetup& setup) : pairs_(setup.shape.head_width / 2) {
    const double base = read_rotary_base(setup);
    if (pairs_ < 2) {
      setup.options.reject("type", "needs heads that are at least 4 wide; use fewer heads");
    }
    const double softplus = std::pow(base, 1 / static_cast<double>(pairs_)) - 1;
    weight_ =
        setup.parameters.with_fan_in(FanIn::width)
            .declare_by_layer("weight", {setup.shape.heads, setup.shape.width}, Init::constant(0));
    bias_ = setup.parameters.declare_by_layer(
        "bias", {setup.shape.heads}, Init::constant(softplus + std::log(-std::expm1(-softplus))));
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .transforms = true};
  }

  QueriesAndKeys transform(const QueriesAndKeys& given,
                           const EncodingContext& context) const override {
    const at::Tensor gates =
        at::linear(context.input, *weight_.at(context.layer), *bias_.at(context.layer));
    // [B, T, H, pairs], in float64 since the sums grow with the length.
    const at::Tensor log_ratios = -at::softplus(gates.to(at::kDouble)).log1p().unsqueeze(3);
    const at::Tensor angles =
        (log_ratios * at::arange(pairs_, log_ratios.options())).exp().cumsum(1);
    const at::Tensor cos = angles.cos().to(gates.scalar_type()).transpose(1, 2);
    const at::Tensor sin = angles.sin().to(gates.scalar_type()).transpose(1, 2);
    const auto rotated = [&](const at::Tensor& heads) {
      const std::vector<at::Tensor> parts =
          heads.to(cos.scalar_type())
              .split_with_sizes({pairs_, pairs_, heads.size(3) - (2 * pairs_)}, 3);
      return at::cat({parts[0] * cos - parts[1] * sin, parts[0] * sin + parts[1] * cos, parts[2]},
                     3);
    };
    return {rotated(given.queries), rotated(given.keys)};
  }

 private:
  std::int64_t pairs_;
  LayerParameter weight_;
  LayerParameter bias_;
};

}  // namespace

EncodingType carope_encoding() {
  return describe_encoding<Carope>(
      "carope", "RoPE whose frequencies each token sets for each head (Veisi et al. 2025)");
}

}  // namespace posweep
