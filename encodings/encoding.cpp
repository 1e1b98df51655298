#include "encodings/encoding.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include "encodings/score_terms.h"

namespace posweep {
namespace {

std::vector<ScoreTerm> typed_terms(const Encoding& encoding, const AttentionBlock& block,
                                   const EncodingContext& context) {
  std::vector<ScoreTerm> terms = encoding.score_terms(block.input, block.scale, context);
  std::erase_if(terms, [&](const ScoreTerm& term) {
    const auto* hooks = std::get_if<BlockHooks>(&term);
    return hooks != nullptr && hooks->encoding == &encoding;
  });
  return terms;
}

}  // namespace

at::Tensor EncodingContext::positions() const {
  return at::arange(length, at::TensorOptions(device).dtype(at::kDouble));
}

at::Tensor EncodingContext::places() const {
  const at::Tensor all =
      at::arange(length, at::TensorOptions(device).dtype(at::kLong)).unsqueeze(0);
  return documents.defined() ? all - documents[0] : all;
}

at::Tensor EncodingContext::spans() const {
  const at::Tensor all =
      at::arange(length, at::TensorOptions(device).dtype(at::kLong)).unsqueeze(0);
  const std::int64_t reach = window > 0 ? window : length;
  const at::Tensor near = at::stack({all - (reach - 1), all + reach}).clamp(0, length);
  return documents.defined() ? near.clamp(documents[0], documents[1]) : near;
}

at::Tensor Encoding::adjust_scores(const at::Tensor& scores, const AttentionBlock& block,
                                   const EncodingContext& context) const {
  at::Tensor adjusted = scores;
  for (const ScoreTerm& term : typed_terms(*this, block, context)) {
    TORCH_CHECK(!std::holds_alternative<StickBreaking>(term),
                "stick-breaking replaces the softmax, so a wrapper must pass on its score_terms");
    adjusted = add_to_scores(term, adjusted, block);
  }
  return adjusted;
}

at::Tensor Encoding::adjust_output(const at::Tensor& output, const at::Tensor& probabilities,
                                   const AttentionBlock& block,
                                   const EncodingContext& context) const {
  at::Tensor adjusted = output;
  for (const ScoreTerm& term : typed_terms(*this, block, context)) {
    adjusted = add_to_output(term, adjusted, probabilities, block);
  }
  return adjusted;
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
