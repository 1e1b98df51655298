// Yang et al. (2022) and Dey et al. (2025), with m = width / base width, n = layers / base layers.
//
// Those rules multiply each residual branch by 1/n and the logits by 1/m, and divide scores by the
// head's width D instead of its root. But a weight W behind a factor s trains, under Adam or Muon,
// exactly as the weight sW does with s times the deviation and rate, and epsilon / s. So the
// factors are folded into the weights. Only that of the scores is not (ModelOptions::score_factor),
// since an encoding may add terms to a score, or put queries and keys through a nonlinearity.

#include "trainer/model/mup.h"

#include <cmath>

namespace posweep {
namespace {

struct Rule {
  double folded = 1;  // s
  double deviation = 1;
  UpdateScales scales;
};

Rule block_rule(const ParameterSlot& slot, const ModelOptions& model, bool folds_scores, double m,
                double n) {
  const auto within = [&](const char* part) { return slot.name.find(part) != std::string::npos; };
  const double per_side =
      folds_scores ? std::pow(kMupHeadWidth / static_cast<double>(model.head_width), 0.25) : 1;
  // V shares a matrix with Q and K, so the output projection undoes this factor for the values.
  const double of_qkv = model.qk_norm ? 1 : per_side;
  Rule rule{.scales = {.epsilon = 1 / (m * n)}};
  if (within(".attention.qkv.")) {
    rule.folded = of_qkv;
  } else if (within(".query_norm.") || within(".key_norm.")) {
    rule.folded = per_side;
  } else if (within(".attention.out.weight")) {
    rule.folded = 1 / (n * of_qkv);
  } else if (within(".attention.out.") || within(".ffn.down.")) {
    rule.folded = 1 / n;
  }
  if (slot.role == Role::matrix) {
    // The gpt2 init divides a sublayer's output matrix by sqrt(2 x layers). The factor sqrt(n)
    // turns that into the divisor of the base depth.
    const bool last = within(".attention.out.") || within(".ffn.down.");
    rule.deviation = std::sqrt((last ? n : 1) / m);
    rule.scales.rate = 1 / m;
    // Muon's step grows with the root of the width, but its spectral norm should stay.
    rule.scales.orthogonal_rate = 1 / std::sqrt(m);
  }
  return rule;
}

/// A matrix between two widths follows the blocks' rule, and one onto a few values the head's.
Rule encoding_rule(const ParameterSlot& slot, const ModelOptions& model, double m) {
  switch (slot.fan_in) {
    case FanIn::width:
      return {.folded = 1 / m, .scales = {.epsilon = 1 / m}};
    case FanIn::width_to_width:
      return {.deviation = 1 / std::sqrt(m), .scales = {.rate = 1 / m, .epsilon = 1 / m}};
    case FanIn::head_width:
      return {.folded = kMupHeadWidth / static_cast<double>(model.head_width),
              .scales = {.epsilon = 1 / m}};
    case FanIn::fixed:
      break;
  }
  return {.scales = {.epsilon = 1 / m}};
}

Rule rule_for(const ParameterSlot& slot, const ModelOptions& model, const MupBase& base) {
  const double m = static_cast<double>(model.width) / static_cast<double>(base.width);
  const double n = static_cast<double>(model.layers) / static_cast<double>(base.layers);
  if (slot.name.starts_with("blocks.")) {
    return block_rule(slot, model, model.scale_scores && !base.covers_encodings, m, n);
  }
  if (slot.name.starts_with("encoding.")) {
    return base.covers_encodings ? encoding_rule(slot, model, m) : Rule();
  }
  const double of_table = model.scale_embeddings ? 1 / std::sqrt(m) : 1;
  Rule rule{.scales = {.epsilon = 1 / m}};
  if (slot.name.starts_with("embedding.")) {
    rule.folded = of_table;
  } else if (slot.name.starts_with("final_norm.")) {
    rule.folded = 1 / (m * (model.tie_embeddings ? of_table : 1));
  }
  return rule;
}

}  // namespace

void apply_mup(const ParameterList& parameters, const ModelOptions& model, const MupBase& base) {
  for (const auto& slot : parameters) {
    const auto [folded, deviation, scales] = rule_for(*slot, model, base);
    for (double& number : slot->init.numbers) {
      number *= folded * deviation;
    }
    slot->scales = {slot->scales.rate * scales.rate * folded, scales.orthogonal_rate * folded,
                    scales.epsilon / folded};
  }
}

}  // namespace posweep
