#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "encodings/encoding.h"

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
      setup.options.refuse("buckets", "must be 0, or from 4 to max_distance");
    }
    const ParameterScope& scope = setup.parameters;
    const std::int64_t width = setup.shape.width;
    table_ = scope.declare("table", {2 * span_, width}, init, Role::position_table);
    key_projection_ = scope.declare_by_layer("key_projection", {width, width}, init);
    query_projection_ = scope.declare_by_layer("query_projection", {width, width}, init);
  }

  double score_factor() const override { return std::numbers::inv_sqrt3; }
  bool works_on_blocks() const override { return true; }

  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    // Only the rows that this block can reach are projected.
    const std::int64_t farthest = buckets_ > 0 ? span_ : block.keys.size(2) - 1;
    const std::int64_t lowest = context.causal ? 0 : -std::min(farthest, span_);
    const std::int64_t highest = std::min(farthest, span_ - 1);
    const at::Tensor table = (*table_).slice(0, span_ + lowest, span_ + highest + 1) * block.scale;
    const auto project = [&](const LayerParameter& projection) {  // to [H, D, rows]
      return (*projection.at(context.layer)).mm(table.t()).unflatten(0, {heads_, -1});
    };
    const at::Tensor rows =
        (bucketed(block.distances).clamp(lowest, highest) - lowest).expand_as(scores);
    // Without buckets, keys outside [first, end) get one of the outermost rows from every query.
    const std::int64_t keys = block.keys.size(2);
    const std::int64_t queries = block.queries.size(2);
    const std::int64_t first =
        buckets_ > 0 ? 0 : std::max<std::int64_t>(0, block.first_query - highest);
    const std::int64_t end =
        buckets_ > 0 ? keys : std::min(keys, block.first_query + queries - lowest);
    const at::Tensor by_row = project(query_projection_).mT();
    const auto of_far_keys = [&](std::int64_t row, std::int64_t from, std::int64_t to) {
      return by_row.narrow(1, row, 1)
          .matmul(block.keys.slice(2, from, to).mT())
          .expand({-1, -1, queries, -1});
    };
    const at::Tensor of_near_keys =
        by_row.matmul(block.keys.slice(2, first, end).mT()).gather(2, rows.slice(3, first, end));
    return scores + block.queries.matmul(project(key_projection_)).gather(3, rows) +
           at::cat(
               {of_far_keys(highest - lowest, 0, first), of_near_keys, of_far_keys(0, end, keys)},
               3);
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
