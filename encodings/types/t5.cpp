#include <ATen/ops/where.h>

#include <cmath>

#include "encodings/encoding.h"

namespace posweep {
namespace {

/// A learned bias for each head and bucket of distances. Half of the buckets hold one distance
/// each; the others widen logarithmically up to max_distance. Without a causal mask each direction
/// has half of the buckets.
class T5 final : public Encoding {
 public:
  explicit T5(const EncodingSetup& setup)
      : buckets_(setup.options.integer("buckets", 32, Range::between(4, 65536), "in the table")),
        max_distance_(setup.options.integer("max_distance", 128, Range::at_least(1),
                                            "distances from here on share the last bucket")),
        gain_(setup.options.number("gain", 1, Range::above(0).as_main_setting({64, 4}),
                                   "multiplies the table, and so the speed at which it learns")) {
    Options& options = setup.options;
    const bool shared = options.flag("shared", true, "one table for all layers");
    const double deviation =
        options.number("init_std", 0.02, Range::at_least(0), "of the table's first values");
    if (max_distance_ <= buckets_ / 2) {
      options.reject("max_distance", "must be more than half of buckets; raise it");
    }
    table_ = setup.parameters.declare_by_layer("table", {buckets_, setup.shape.heads},
                                               Init::normal(deviation), Role::other, shared);
  }

  EncodingTraits traits() const override { return {.varies_with = VariesWith::tensors}; }

  at::Tensor distance_bias(const at::Tensor& distances,
                           const EncodingContext& context) const override {
    const std::int64_t count = context.causal ? buckets_ : buckets_ / 2;
    const std::int64_t exact = count / 2;
    const at::Tensor far = distances.abs();
    const double per_log =
        static_cast<double>(count - exact) /
        std::log(static_cast<double>(max_distance_) / static_cast<double>(exact));
    // Some distances lie exactly on a bucket's edge; the small term keeps rounding from moving
    // them.
    const at::Tensor wide =
        far.clamp_min(exact).to(at::kDouble).div(exact).log().mul(per_log).add(1e-9);
    const at::Tensor bucket =
        at::where(far.lt(exact), far, wide.to(at::kLong).add(exact).clamp_max(count - 1));
    return (*table_.at(context.layer))
        .mul(gain_)
        .index_select(0, bucket + distances.lt(0).mul(count))
        .t();
  }

 private:
  std::int64_t buckets_;
  std::int64_t max_distance_;
  double gain_;
  LayerParameter table_;
};

}  // namespace

EncodingType t5_encoding() {
  return describe_encoding<T5>("t5", "A learned bias by bucketed distance (Raffel et al. 2020)");
}

}  // namespace posweep
