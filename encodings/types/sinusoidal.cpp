#include <ATen/ops/constant_pad_nd.h>

#include <cmath>

#include "encodings/absolute.h"
#include "encodings/frequencies.h"
#include "encodings/positions.h"

namespace posweep {
namespace {

/// Vaswani: feature 2k is sin(p w_k) and feature 2k + 1 is cos(p w_k), with w_k = base^(-2k / W).
/// fairseq: m = W / 2 sines, then their cosines, of (p + 2) base^(-k / (m - 1)); an odd width ends
/// in 0.
class Sinusoidal final : public AbsoluteEncoding {
 public:
  /// Fixed vectors cannot grow with the tokens'. Below a scale of 1 a model hardly uses them, and
  /// the loss is flat there, so a search that began there would stay.
  explicit Sinusoidal(const EncodingSetup& setup)
      : AbsoluteEncoding(setup, /*own_scale=*/std::sqrt(0.5), /*first_guess=*/4),
        positions_(setup, /*absolute=*/true),
        base_(setup.options.number("base", 10000, Range::above(1), "of the wavelengths")),
        fairseq_(setup.options.choice("convention", {"vaswani", "fairseq"},
                                      "frequencies and order of the features") == "fairseq") {
    if (fairseq_ && width() < 4) {
      setup.options.reject("convention", "fairseq needs at least 4 features; use vaswani");
    }
  }

  EncodingTraits traits() const override { return {.varies_with = positions_.varies_with()}; }
  std::optional<std::int64_t> longest_input() const override { return positions_.longest_input(); }

 private:
  at::Tensor vectors(const EncodingContext& context) const override {
    const at::Tensor positions = positions_.of(context);
    return waves(positions.flatten(), context.device).unflatten(0, positions.sizes());
  }

  at::Tensor waves(const at::Tensor& positions, at::Device device) const {
    if (!fairseq_) {
      return sines_then_cosines(positions, geometric_frequencies(width(), base_, device))
          .unflatten(1, {2, -1})
          .transpose(1, 2)
          .flatten(1)
          .narrow(1, 0, width());
    }
    // base^(-k / (m - 1)) is (base^(m / (m - 1)))^(-2k / 2m).
    const std::int64_t sines = width() / 2;
    const double base =
        std::pow(base_, static_cast<double>(sines) / static_cast<double>(sines - 1));
    return at::constant_pad_nd(
        sines_then_cosines(positions + 2, geometric_frequencies(2 * sines, base, device)),
        {0, width() % 2});
  }

  Positions positions_;
  double base_;
  bool fairseq_;
};

}  // namespace

EncodingType sinusoidal_encoding() {
  return describe_encoding<Sinusoidal>(
      "sinusoidal", "Fixed sines and cosines, added to the token's vector (Vaswani et al. 2017)");
}

}  // namespace posweep
