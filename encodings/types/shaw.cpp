#include "encodings/encoding.h"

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
    const std::vector<std::int64_t> shape = {(2 * reach_) + 1, setup.shape.head_width()};
    keys_ = setup.parameters.declare_by_layer("keys", shape, init);
    if (with_values) {
      values_ = setup.parameters.declare_by_layer("values", shape, init);
    }
  }

  bool works_on_blocks() const override { return true; }

  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                           const EncodingContext& context) const override {
    const at::Tensor by_row = block.queries.matmul((*keys_.at(context.layer)).t()).mul(block.scale);
    return scores + by_row.gather(3, table_rows(block).expand_as(scores));
  }

  at::Tensor adjust_output(const at::Tensor& output, const at::Tensor& probabilities,
                           const AttentionBlock& block,
                           const EncodingContext& context) const override {
    if (values_.empty()) {
      return output;
    }
    const at::Tensor by_row =
        probabilities.new_zeros({output.size(0), output.size(1), output.size(2), (2 * reach_) + 1})
            .scatter_add(3, table_rows(block).expand_as(probabilities), probabilities);
    return output + by_row.matmul(*values_.at(context.layer));
  }

 private:
  at::Tensor table_rows(const AttentionBlock& block) const {
    return block.distances.neg().clamp(-reach_, reach_).add(reach_);
  }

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
