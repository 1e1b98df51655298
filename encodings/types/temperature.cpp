#include "encodings/encoding.h"

namespace posweep {
namespace {

/// The query at position p is multiplied by 1 + gain ln(1 + floor((p + 1) / period)).
class Temperature final : public Encoding {
 public:
  explicit Temperature(const EncodingSetup& setup)
      : gain_(setup.options.number("gain", 0.1, Range::at_least(0), "of the logarithm")),
        period_(setup.options
                    .optional_integer("period", Range::at_least(1),
                                      "positions between two rises; by default seq_len")
                    .value_or(setup.shape.train_length)) {
    require_causal(setup, "a position stands for the number of keys that it sees");
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::length, .transforms = true};
  }

  QueriesAndKeys transform(const QueriesAndKeys& given,
                           const EncodingContext& context) const override {
    const at::Tensor rises =
        (context.document_positions() + 1).div(period_, "floor").to(at::kDouble);
    const at::Tensor factors =
        (1 + gain_ * rises.log1p()).to(at::promote_types(given.queries.scalar_type(), at::kFloat));
    return {given.queries * factors.unsqueeze(1).unsqueeze(3), given.keys};
  }

 private:
  double gain_;
  std::int64_t period_;
};

}  // namespace

EncodingType temperature_encoding() {
  return describe_encoding<Temperature>(
      "temperature", "Sharpens scores in steps as the position grows, as Llama 4 does");
}

}  // namespace posweep
