#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>

#include <cmath>

#include "encodings/convolution.h"
#include "encodings/encoding.h"
#include "encodings/main_settings.h"

namespace posweep {
namespace {

/// Each token between a key and its query reflects that query, by I - b w w' in each head. With the
/// layer's input x, b = 2 sigmoid(weight . x + bias), and w is the unit vector along
/// SiLU(convolution(up down x)).
class Path final : public Encoding {
 public:
  explicit Path(const EncodingSetup& setup) : heads_(setup.shape.heads), groups_(heads_) {
    const std::int64_t rank = setup.options.integer("rank", 32, Range::between(1, 65536),
                                                    "of the map that gives the directions");
    const std::int64_t taps = setup.options.integer("taps", 3, Range::between(1, 64),
                                                    "tokens that the convolution reads");
    const Init init = Init::normal(
        setup.options.number("init_std", 0.02, Range::above(0), "of the matrices' first values"));
    if (setup.options.flag("by_key_head", false, "heads that share keys share reflections")) {
      groups_ = setup.shape.kv_heads;
    }
    if (groups_ == heads_) {
      setup.options.exclude_from_identity("by_key_head");
    }
    require_causal(setup, "its reflections lead from a key forward to the query");
    const ParameterScope& scope = setup.parameters;
    const std::int64_t width = setup.shape.width;
    const std::int64_t features = groups_ * setup.shape.head_width;
    const double bound = 1 / std::sqrt(static_cast<double>(taps));  // as in PyTorch's Conv1d
    down_ = scope.with_fan_in(FanIn::width).declare_by_layer("down", {rank, width}, init);
    up_ = scope.declare_by_layer("up", {features, rank}, init);
    taps_ = scope.declare_by_layer("taps", {taps, features}, Init::uniform(-bound, bound));
    weight_ = scope.with_fan_in(FanIn::width).declare_by_layer("weight", {groups_, width}, init);
    bias_ = scope.declare_by_layer("bias", {groups_}, Init::constant(0));
    read_lr_scale(setup);
  }

  EncodingTraits traits() const override {
    return {.varies_with = VariesWith::tensors, .works_on_blocks = true};
  }

  std::vector<ScoreTerm> score_terms(const at::Tensor& input, double /*scale*/,
                                     const EncodingContext& context) const override {
    const std::int64_t layer = context.layer;
    const at::Tensor mapped = at::linear(at::linear(input, *down_.at(layer)), *up_.at(layer));
    const at::Tensor along =
        at::silu(causal_convolution(mapped, *taps_.at(layer), context.document_positions()))
            .unflatten(2, {groups_, -1});
    const at::Tensor lengths = at::linalg_vector_norm(along, 2, {3}, /*keepdim=*/true);
    const at::Tensor strengths = at::linear(input, *weight_.at(layer), *bias_.at(layer)).sigmoid();
    const auto for_each_head = [&](const at::Tensor& by_group) {
      const at::Tensor moved = by_group.transpose(1, 2);
      return groups_ == heads_ ? moved : moved.repeat_interleave(heads_ / groups_, 1);
    };
    return {
        Reflections{for_each_head(along / lengths.clamp_min(1e-12)), for_each_head(2 * strengths)}};
  }

 private:
  std::int64_t heads_;
  std::int64_t groups_;  // of heads that have the same reflections
  LayerParameter down_;
  LayerParameter up_;
  LayerParameter taps_;
  LayerParameter weight_;
  LayerParameter bias_;
};

}  // namespace

EncodingType path_encoding() {
  return describe_encoding<Path>(
      "path", "Each token reflects the queries that look past it (Yang et al. 2025)");
}

}  // namespace posweep
