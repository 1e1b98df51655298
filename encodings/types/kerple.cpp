#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

constexpr double kSmallest = 0.01;

/// bias = -p ln(1 + a |distance|), or -a |distance|^p, with a and p learned for each head.
class Kerple final : public Encoding {
 public:
  explicit Kerple(const EncodingSetup& setup)
      : power_(setup.options.choice("kernel", {"log", "power"}, "the penalty's form") == "power") {
    const bool shared = setup.options.flag("shared", true, "the same parameters in all layers");
    const ParameterScope& scope = setup.parameters;
    a_ = scope.declare_by_layer("a", {setup.shape.heads}, Init::uniform(0, 1), Role::other, shared);
    p_ = scope.declare_by_layer("p", {setup.shape.heads}, Init::uniform(0, 2), Role::other, shared);
    read_lr_scale(setup);
  }

  EncodingTraits traits() const override { return {.varies_with = VariesWith::tensors}; }

  at::Tensor distance_bias(const at::Tensor& distances,
                           const EncodingContext& context) const override {
    const at::Tensor a = (*a_.at(context.layer)).unsqueeze(1);
    const at::Tensor p = (*p_.at(context.layer)).unsqueeze(1);
    const at::Tensor far = distances.abs().to(at::kDouble);
    return power_ ? -a * far.pow(p) : -p * (a * far).log1p();
  }

  void constrain() const override {
    for (const auto& [layer, a] : a_) {
      (*a).clamp_min_(kSmallest);
      (*p_.at(layer)).clamp_(kSmallest, power_ ? std::optional<at::Scalar>(2) : std::nullopt);
    }
  }

 private:
  bool power_;
  LayerParameter a_;
  LayerParameter p_;
};

}  // namespace

EncodingType kerple_encoding() {
  return describe_encoding<Kerple>(
      "kerple", "A learned logarithmic or power penalty on distance (Chi et al. 2022)");
}

}  // namespace posweep
