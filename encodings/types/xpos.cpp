#include <ATen/ops/arange.h>
#include <fmt/format.h>

#include "encodings/encoding.h"
#include "encodings/frequencies.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// A query's product with the last, hidden key grows by 3.5^(T / scale_base). Up to this ratio that
/// stays in the range of float32 and bf16.
constexpr std::int64_t kMaxScaleBases = 64;

/// Interleaved RoPE, after which pair k of a query at position p is multiplied by
/// z_k^(p / scale_base) and that of a key divided by it, with z_k = (2k + 0.4 r) / (1.4 r).
class Xpos final : public Encoding {
 public:
  explicit Xpos(const EncodingSetup& setup)
      : base_(read_rotary_base(setup)),
        scale_base_(setup.options.integer("scale_base", 512, Range::between(1, 1e9),
                                          "the distance over which the fastest pair fades to 2/7")),
        rotated_(setup.shape.head_width / 2 * 2) {
    require_causal(setup, "its scores grow without bound toward later keys");
    if (rotated_ == 0) {
      setup.options.reject("type", "needs heads that are at least 2 wide; use fewer heads");
    }
    if (setup.shape.train_length > kMaxScaleBases * scale_base_) {
      setup.options.reject(
          "scale_base", fmt::format("is {}, with which scores overflow at a sequence length of {}; "
                                    "it must be at least 1/{} of the length",
                                    scale_base_, setup.shape.train_length, kMaxScaleBases));
    }
  }

  EncodingTraits traits() const override { return {.varies_with = VariesWith::length}; }

  std::optional<Rotation> rotation(const EncodingContext& context) const override {
    // Scores depend only on differences, and counting from the middle halves the exponents.
    const at::Tensor positions = context.positions().view({1, -1, 1});
    const at::Tensor exponents = (positions - (context.length / 2)) / scale_base_;
    const at::Tensor fading =
        ((at::arange(0, rotated_, 2, positions.options()) / rotated_ + 0.4) / 1.4).pow(exponents);
    const at::Tensor angles = positions * geometric_frequencies(rotated_, base_, context.device);
    const at::Tensor cos = angles.cos();
    const at::Tensor sin = angles.sin();
    return Rotation{cos * fading, sin * fading, cos / fading, sin / fading, /*interleaved=*/true};
  }

  std::optional<std::int64_t> longest_input() const override {
    return kMaxScaleBases * scale_base_;
  }

 private:
  double base_;
  std::int64_t scale_base_;
  std::int64_t rotated_;
};

}  // namespace

EncodingType xpos_encoding() {
  return describe_encoding<Xpos>("xpos", "RoPE whose scores fade with distance (Sun et al. 2023)");
}

}  // namespace posweep
