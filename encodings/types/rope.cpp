#include <fmt/format.h>

#include "encodings/encoding.h"
#include "encodings/main_settings.h"
#include "encodings/positions.h"
#include "encodings/rope_scaling.h"

namespace posweep {
namespace {

/// The number of rotated features: `fraction` of a head's width, rounded down to whole pairs.
std::int64_t read_rotated(const EncodingSetup& setup) {
  const double fraction = setup.options.number("fraction", 1, {0, 1, true},
                                               "of a head's features that turn (partial RoPE)");
  const std::int64_t head_width = setup.shape.head_width;
  if (head_width < 2) {
    setup.options.reject("type", "needs heads that are at least 2 wide; use fewer heads");
  }
  const auto pairs = static_cast<std::int64_t>(fraction * static_cast<double>(head_width)) / 2;
  if (pairs == 0) {
    setup.options.reject(
        "fraction", fmt::format("leaves no pair of a head's {} features; raise it", head_width));
  }
  return 2 * pairs;
}

/// Pair k of a query or key at position p rotates by p base^(-2k / r), for r rotated features.
class Rope final : public Encoding {
 public:
  explicit Rope(const EncodingSetup& setup)
      : base_(read_rotary_base(setup)),
        interleaved_(setup.options.choice("layout", {"half", "interleaved"},
                                          "which features form a pair") == "interleaved"),
        rotated_(read_rotated(setup)),
        keep_(setup.options.number("keep", 1, Range::between(0, 1),
                                   "share of the frequencies, fastest first, that stay (p-RoPE)")),
        kept_pairs_(static_cast<std::int64_t>(keep_ * static_cast<double>(rotated_)) / 2),
        scaling_(setup.options, rotated_),
        positions_(setup, /*absolute=*/false) {
    if (keep_ > 0 && kept_pairs_ == 0) {
      setup.options.reject(
          "keep", fmt::format("leaves none of a head's {} frequencies; raise it", rotated_ / 2));
    }
  }

  std::optional<Rotation> rotation(const EncodingContext& context) const override {
    const auto [frequencies, magnitude] = scaling_.at_length(base_, context);
    frequencies.slice(0, kept_pairs_).zero_();
    const at::Tensor angles = positions_.of(context).unsqueeze(2) * frequencies;
    const at::Tensor cos = angles.cos().mul_(magnitude);
    const at::Tensor sin = angles.sin().mul_(magnitude);
    return Rotation{cos, sin, cos, sin, interleaved_};
  }

  EncodingTraits traits() const override { return {.varies_with = positions_.varies_with()}; }
  std::optional<std::int64_t> longest_input() const override { return positions_.longest_input(); }
  Config evaluation_identity() const override { return scaling_.evaluation_identity(); }

 private:
  double base_;
  bool interleaved_;
  std::int64_t rotated_;
  double keep_;
  std::int64_t kept_pairs_;
  RopeScaling scaling_;
  Positions positions_;
};

}  // namespace

EncodingType rope_encoding() {
  return describe_encoding<Rope>("rope", "Rotates queries and keys by position (Su et al. 2021)");
}

}  // namespace posweep
