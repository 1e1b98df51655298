#include "encodings/encoding.h"

namespace posweep {
namespace {

/// Key j's weight is sigmoid(score_ij) times 1 - sigmoid(score_it) for each later key t before i.
class Sticks final : public Encoding {
 public:
  explicit Sticks(const EncodingSetup& setup)
      : attend_current_(setup.options.flag("attend_current", false, "a token sees itself too")) {
    require_causal(setup, "it hands out weight from the query backward");
    if (setup.shape.sinks) {
      setup.options.reject("type",
                           "cannot be used with model.sinks: stick-breaking has no softmax for a "
                           "sink to join, and leaves weight unused by itself");
    }
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::length, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& /*input*/, double /*scale*/,
                                     const EncodingContext& /*context*/) const override {
    return {StickBreaking{attend_current_}};
  }

 private:
  bool attend_current_;
};

}  // namespace

EncodingType stick_breaking_encoding() {
  return describe_encoding<Sticks>(
      "stick-breaking", "Nearer keys take their weight first, with no softmax (Tan et al. 2024)");
}

}  // namespace posweep
