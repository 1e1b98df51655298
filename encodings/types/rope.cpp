#include "encodings/encoding.h"
#include "encodings/frequencies.h"

namespace posweep {
namespace {

/// Pair k of a query or key at position p turns by p base^(-2k / r), r features in all.
class Rope final : public Encoding {
 public:
  explicit Rope(const EncodingSetup& setup)
      : base_(setup.options.number("base", 10000, Range::above(1), "of the wavelengths")),
        interleaved_(setup.options.choice("layout", {"half", "interleaved"},
                                          "which features form a pair") == "interleaved"),
        rotated_(setup.shape.head_width() / 2 * 2) {
    if (rotated_ == 0) {
      setup.options.refuse("type", "needs heads that are at least 2 wide; use fewer heads");
    }
  }

  std::optional<Rotation> rotation(const EncodingContext& context) const override {
    const at::Tensor angles = context.positions().view({1, -1, 1}) *
                              geometric_frequencies(rotated_, base_, context.device);
    const at::Tensor cos = angles.cos();
    const at::Tensor sin = angles.sin();
    return Rotation{cos, sin, cos, sin, interleaved_};
  }

 private:
  double base_;
  bool interleaved_;
  std::int64_t rotated_;  // an odd head's last feature has no partner and passes through
};

}  // namespace

EncodingType rope_encoding() {
  return describe_encoding<Rope>("rope", "Rotates queries and keys by position (Su et al. 2021)");
}

}  // namespace posweep
