#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/softplus.h>

#include <numbers>

#include "encodings/encoding.h"
#include "encodings/frequencies.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// The score is the sum over features c of softplus(q_c) softplus(k_c) cos(phase_c - distance f_c),
/// with f_c = base^(-c / D). So each feature becomes the length of a pair, which then rotates.
class Pope final : public Encoding {
 public:
  explicit Pope(const EncodingSetup& setup)
      : width_(setup.shape.head_width), base_(read_rotary_base(setup)) {
    const bool uniform = setup.options.choice("phases", {"zero", "uniform"},
                                              "their first values, from -2 pi to 0") == "uniform";
    const bool shared = setup.options.flag("shared", true, "the same phases in all layers");
    phases_ = setup.parameters.declare_by_layer(
        "phases", {setup.shape.heads, width_},
        uniform ? Init::uniform(-kTurn, 0) : Init::constant(0), Role::other, shared);
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::length, .transforms = true};
  }

  QueriesAndKeys transform(const QueriesAndKeys& given,
                           const EncodingContext& context) const override {
    const at::Tensor phases = (*phases_.at(context.layer)).unsqueeze(1);
    const at::Tensor keys = at::softplus(given.keys.to(phases.scalar_type()));
    return {at::constant_pad_nd(at::softplus(given.queries.to(phases.scalar_type())), {0, width_}),
            at::cat({keys * phases.cos(), keys * phases.sin()}, 3)};
  }

  std::optional<Rotation> rotation(const EncodingContext& context) const override {
    const at::Tensor angles = context.positions().view({1, -1, 1}) *
                              geometric_frequencies(2 * width_, base_, context.device);
    const at::Tensor cos = angles.cos();
    const at::Tensor sin = angles.sin();
    return Rotation{cos, sin, cos, sin};
  }

  void constrain() const override {
    for (const auto& [layer, phases] : phases_) {
      (*phases).clamp_(-kTurn, 0);
    }
  }

 private:
  std::int64_t width_;
  double base_;
  LayerParameter phases_;
};

}  // namespace

EncodingType pope_encoding() {
  return describe_encoding<Pope>(
      "pope", "Content gives magnitudes, and position alone angles (Gopalakrishnan et al. 2025)");
}

}  // namespace posweep
