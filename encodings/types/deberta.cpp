#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "encodings/blocks.h"
#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// With x = clamp(distance + S, 0, 2S - 1), the score is q_i . k_j + q_i . (key_projection
/// table[x]) + k_j . (query_projection table[x]), over sqrt(3 D). The layers share the table. S is
/// max_distance, or the number of buckets into which version 2 of the model sorts distances.
class Deberta final : public Encoding {
 public:
  explicit Deberta(const EncodingSetup& setup)
      : heads_(setup.shape.heads),
        max_distance_(setup.options.integer("max_distance", 512, Range::between(1, 65536),
                                            "longer distances share the table's last row")),
        buckets_(setup.options.integer("buckets", 0, Range::between(0, 65536),
                                       "logarithmic ones in each direction; 0 for none")),
        span_(buckets_ > 0 ? buckets_ : max_distance_) {
    const Init init = Init::normal(setup.options.number("init_std", 0.02, Range::at_least(0),
                                                        "of the parameters' first values"));
    if (buckets_ > 0 && (buckets_ < 4 || buckets_ > max_distance_)) {
      setup.options.reject("buckets", "must be 0, or from 4 to max_distance");
    }
    const ParameterScope& scope = setup.parameters;
    const std::int64_t width = setup.shape.width;
    table_ = scope.declare("table", {2 * span_, width}, init, Role::position_table);
    const std::vector<std::int64_t> to_heads = {heads_ * setup.shape.head_width, width};
    const ParameterScope matrices = scope.with_fan_in(FanIn::width_to_width);
    key_projection_ = matrices.declare_by_layer("key_projection", to_heads, init);
    query_projection_ = matrices.declare_by_layer("query_projection", to_heads, init);
    read_lr_scale(setup);
  }

  double score_factor() const override { return std::numbers::inv_sqrt3; }
  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& /*input*/, double scale,
                                     const EncodingContext& context) const override {
    // Only the rows that this window can reach are projected.
    const std::int64_t farthest = buckets_ > 0 ? span_ : context.length - 1;
    const std::int64_t lowest = context.causal ? 0 : -std::min(farthest, span_);
    const std::int64_t highest = std::min(farthest, span_ - 1);
    const at::Tensor table = (*table_).slice(0, span_ + lowest, span_ + highest + 1) * scale;
    const at::Tensor rows = bucketed(relative_positions(context)).clamp(lowest, highest) - lowest;
    const auto project = [&](const LayerParameter& projection) {  // to [H, rows, D]
      return RelativeVectors{
          (*projection.at(context.layer)).mm(table.t()).unflatten(0, {heads_, -1}).mT(), rows};
    };
    return {RelativeKeys{project(key_projection_)},
            RelativeQueries{project(query_projection_), buckets_ > 0 ? -context.length : lowest,
                            buckets_ > 0 ? context.length : highest}};
  }

 private:
  at::Tensor bucketed(const at::Tensor& distances) const {
    if (buckets_ == 0) {
      return distances;
    }
    const std::int64_t exact = buckets_ / 2;
    const at::Tensor far = distances.abs();
    const double per_log =
        static_cast<double>(exact - 1) /
        std::log(static_cast<double>(max_distance_ - 1) / static_cast<double>(exact));
    // The small term keeps a distance that lies exactly on a bucket's edge in that bucket.
    const at::Tensor wide =
        far.clamp_min(exact).to(at::kDouble).div(exact).log().mul(per_log).sub(1e-9).ceil();
    return at::where(far.le(exact), distances, (wide.to(at::kLong) + exact) * distances.sign());
  }

  std::int64_t heads_;
  std::int64_t max_distance_;
  std::int64_t buckets_;
  std::int64_t span_;
  Parameter table_;
  LayerParameter key_projection_;
  LayerParameter query_projection_;
};

}  // namespace

EncodingType deberta_encoding() {
  return describe_encoding<Deberta>(
      "deberta", "Content-to-position and position-to-content scores (He et al. 2021)");
}

}  // namespace posweep
