#include <ATen/ops/stack.h>

#include "encodings/encoding.h"
#include "encodings/frequencies.h"

namespace posweep {
namespace {

/// Feature 2k is sin(p w_k) and feature 2k + 1 is cos(p w_k), with w_k = base^(-2k / W).
class Sinusoidal final : public Encoding {
 public:
  explicit Sinusoidal(const EncodingSetup& setup)
      : base_(setup.options.number("base", 10000, Range::above(1), "of the wavelengths")) {}

  at::Tensor embed(const at::Tensor& tokens, const EncodingContext& context) const override {
    const std::int64_t width = tokens.size(2);
    const at::Tensor angles =
        context.positions().unsqueeze(1) * geometric_frequencies(width, base_, context.device);
    const at::Tensor table = at::stack({angles.sin(), angles.cos()}, 2).flatten(1);
    return tokens + table.narrow(1, 0, width).to(tokens.scalar_type());
  }

 private:
  double base_;
};

}  // namespace

EncodingType sinusoidal_encoding() {
  return describe_encoding<Sinusoidal>(
      "sinusoidal", "Fixed sines and cosines, added to the token's vector (Vaswani et al. 2017)");
}

}  // namespace posweep
