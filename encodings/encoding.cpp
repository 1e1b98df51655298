#include "encodings/encoding.h"

#include <ATen/ops/arange.h>

namespace posweep {

at::Tensor EncodingContext::positions() const {
  return at::arange(length, at::TensorOptions(device).dtype(at::kDouble));
}

at::Tensor Encoding::adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                                   const EncodingContext& context) const {
  return has_gates() ? add_gates(scores, gate_sums(block.input, context), block) : scores;
}

at::Tensor add_gates(const at::Tensor& scores, const at::Tensor& sums,
                     const AttentionBlock& block) {
  const at::Tensor gained = sums.narrow(2, block.first_query, block.queries.size(2)).unsqueeze(3) +
                            sums.narrow(2, 0, block.keys.size(2)).neg().unsqueeze(2);
  return scores + gained.to(scores.scalar_type());
}

void require_causal(const EncodingSetup& setup, const std::string& reason) {
  if (!setup.shape.causal) {
    const std::string type = setup.options.resolved().at("type").scalar();
    setup.options.refuse("type", "cannot be used with bidirectional attention: " + type +
                                     " is defined only causally, since " + reason +
                                     "; leave it out of masked runs");
  }
}

Config move_out_of_identity(Options& options, const std::vector<std::string>& keys) {
  Config moved;
  for (const std::string& key : keys) {
    if (const Config* value = options.identity().find(key)) {
      moved.set(key, *value);
      options.exclude_from_identity(key);
    }
  }
  return moved;
}

}  // namespace posweep
