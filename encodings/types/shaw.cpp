#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// With x = clamp(j - i, -K, K) + K: the score gains q_i . keys[x], and the output gains the sum
/// over j of probability_ij values[x]. The heads share both tables.
class Shaw final : public Encoding {
 public:
  explicit Shaw(const EncodingSetup& setup)
      : reach_(setup.options.integer("max_distance", 16, Range::between(1, 65536),
                                     "longer distances count as this one")) {
    const bool with_values = setup.options.flag("values", true, "a table for the values too");
    const Init init = Init::normal(
        setup.options.number("init_std", 0.02, Range::at_least(0), "of the tables' first values"));
    const std::vector<std::int64_t> shape = {(2 * reach_) + 1, setup.shape.head_width};
    keys_ = setup.parameters.declare_by_layer("keys", shape, init);
    if (with_values) {
      values_ = setup.parameters.declare_by_layer("values", shape, init);
    }
    read_lr_scale(setup);
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& /*input*/, double scale,
                                     const EncodingContext& context) const override {
    const at::Tensor rows = relative_positions(context).neg().clamp(-reach_, reach_).add(reach_);
    std::vector<ScoreTerm> terms = {RelativeKeys{{*keys_.at(context.layer), rows}, scale}};
    if (!values_.empty()) {
      terms.emplace_back(RelativeValues{{*values_.at(context.layer), rows}});
    }
    return terms;
  }

 private:
  std::int64_t reach_;
  LayerParameter keys_;
  LayerParameter values_;
};

}  // namespace

EncodingType shaw_encoding() {
  return describe_encoding<Shaw>("shaw",
                                 "Learned key and value vectors by distance (Shaw et al. 2018)");
}

}  // namespace posweep
