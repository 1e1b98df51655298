#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include <cmath>

#include "encodings/encoding.h"
#include "encodings/frequencies.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// For head h = 1 to H: bias = the sum over k = 1 to w / 2 of (cos(distance base^(-2k / w)) - 1),
/// over 8h / H, or else times the head's slope.
class Sandwich final : public Encoding {
 public:
  explicit Sandwich(const EncodingSetup& setup)
      : heads_(setup.shape.heads),
        slopes_(read_slope_range(setup)),
        width_(setup.options.integer("width", 128, Range::between(2, 65536), "of the sinusoids")),
        base_(setup.options.number("base", 10000, Range::above(1), "of the wavelengths")) {
    if (width_ % 2 != 0) {
      setup.options.reject("width", "must be even");
    }
  }

  EncodingTraits traits() const override { return {.varies_with = VariesWith::length}; }

  at::Tensor distance_bias(const at::Tensor& distances,
                           const EncodingContext& context) const override {
    const at::Tensor frequencies = geometric_frequencies(width_, base_, context.device) *
                                   std::pow(base_, -2 / static_cast<double>(width_));
    const at::Tensor likeness = (distances.unsqueeze(1) * frequencies).cos_().sub_(1).sum(1);
    if (slopes_) {
      return likeness * at::tensor(*slopes_, at::kDouble).to(context.device, true).unsqueeze(1);
    }
    const at::Tensor compression = at::arange(1, heads_ + 1, frequencies.options()) * 8 / heads_;
    return likeness / compression.unsqueeze(1);
  }

 private:
  std::int64_t heads_;
  std::optional<std::vector<double>> slopes_;
  std::int64_t width_;
  double base_;
};

}  // namespace

EncodingType sandwich_encoding() {
  return describe_encoding<Sandwich>(
      "sandwich", "A fixed bias: the product of two positions' sinusoids (Chi et al. 2023)");
}

}  // namespace posweep
