#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// Key j lies at p = the sum of sigmoid(score_it) for t = j to i, at most max_position. The score
/// gains q_i . table[p], interpolated between rows. The heads share the table.
class Cope final : public Encoding {
 public:
  explicit Cope(const EncodingSetup& setup)
      : largest_(setup.options.integer("max_position", 63, Range::between(1, 65536),
                                       "higher counts count as this one")) {
    const bool shared = setup.options.flag("shared", false, "one table for all layers");
    require_causal(setup, "it counts from each key forward to the query");
    table_ = setup.parameters.with_fan_in(FanIn::head_width)
                 .declare_by_layer("table", {largest_ + 1, setup.shape.head_width},
                                   Init::constant(0), Role::other, shared);
    read_lr_scale(setup);
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& /*input*/, double /*scale*/,
                                     const EncodingContext& context) const override {
    return {CountedKeys{*table_.at(context.layer)}};
  }

 private:
  std::int64_t largest_;
  LayerParameter table_;
};

}  // namespace

EncodingType cope_encoding() {
  return describe_encoding<Cope>(
      "cope", "Counts the keys that a query's gates let through (Golovneva et al. 2024)");
}

}  // namespace posweep
