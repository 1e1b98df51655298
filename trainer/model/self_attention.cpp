#include "trainer/model/self_attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

namespace posweep {
namespace {

/// Applies one encoding's transform and rotation to queries and keys, after those of earlier
/// encodings. The last rotation is left in `problem`, so that the attention kernel can fuse it.
void change_queries_and_keys(const Encoding& encoding, const at::Tensor& input,
                             const EncodingContext& context,
                             const std::optional<Rotation>& rotation, AttentionProblem& problem,
                             std::optional<QueriesAndKeys>& changed) {
  const auto so_far = [&] {
    const at::Tensor& qkv = problem.qkv;
    return changed
               ? *changed
               : QueriesAndKeys{qkv.select(2, 0).transpose(1, 2), qkv.select(2, 1).transpose(1, 2)};
  };
  if (problem.rotation && (rotation || encoding.traits().transforms)) {
    changed = rotate(so_far(), *std::exchange(problem.rotation, {}));
  }
  if (encoding.traits().transforms) {
    EncodingContext with_input = context;
    with_input.input = input;
    changed = encoding.transform(so_far(), with_input);
  }
  if (rotation) {
    problem.rotation = rotation;
  }
}

}  // namespace

SelfAttention::SelfAttention(const ParameterScope& scope, const ModelOptions& model,
                             std::int64_t layer, const Encoding& encoding)
    : model_(model),
      layer_(layer),
      head_width_(model.head_width),
      window_(encoding.window(layer).value_or(model.window)),
      qkv_(scope.nested("qkv"), model, LinearRole::qkv, model.width,
           {model.attention_width(), model.kv_heads * head_width_, model.kv_heads * head_width_}),
      canon_(scope.nested("canon"), model, (model.heads + (2 * model.kv_heads)) * head_width_) {
  encoding.list_for_layer(layer, encodings_);
  if (model.qk_norm) {
    query_gain_ = scope.declare("query_norm.weight", {head_width_}, Init::constant(1));
    key_gain_ = scope.declare("key_norm.weight", {head_width_}, Init::constant(1));
  }
  if (model.sinks) {
    sinks_ = scope.declare("sinks", {model.heads}, Init::constant(0));
  }
}

bool SelfAttention::reads_input() const {
  return std::ranges::any_of(encodings_, [](const Encoding* encoding) {
    return encoding->traits().works_on_blocks || encoding->traits().transforms;
  });
}

at::Tensor SelfAttention::project(const Kernels& kernels, const at::Tensor& x,
                                  const EncodingContext& context) const {
  const std::int64_t heads = model_.heads;
  const std::int64_t groups = model_.kv_heads;
  const at::Tensor all = kernels.linear(x, qkv_.weights());
  const std::vector<std::int64_t> shape = {x.size(0), x.size(1), 3, heads, head_width_};
  if (!model_.qk_norm && groups == heads) {
    return canon_(kernels, all, context).view(shape);
  }
  const auto split = [&](const at::Tensor& packed) {
    return packed.unflatten(2, {-1, head_width_}).split_with_sizes({heads, groups, groups}, 2);
  };
  Tensors parts = split(all);
  for (int part = 0; model_.qk_norm && part < 2; ++part) {
    const NormWeights norm{{*(part == 0 ? query_gain_ : key_gain_)}, model_.norm_eps, false};
    parts[part] = kernels.normalise(at_least_float32(parts[part]), norm).to(all.scalar_type());
  }
  if (model_.canon) {
    parts = split(canon_(kernels, at::cat(parts, 2).flatten(2), context));
  }
  // Grouped-query attention: repeat K and V for each query head. The copy is cheap in training,
  // where each query head computes its own attention anyway.
  for (at::Tensor& part : parts) {
    part = part.unflatten(2, {groups, -1}).expand({-1, -1, -1, heads / groups, -1});
  }
  return at::stack(parts, 2).view(shape);
}

at::Tensor SelfAttention::forward(const Kernels& kernels, const at::Tensor& x,
                                  const DeviceBatch& batch) const {
  EncodingContext context = batch.context;
  context.layer = layer_;
  context.window = window_ < context.length ? window_ : 0;
  AttentionProblem problem{
      .qkv = project(kernels, x, context),
      .scale = model_.scale_scores ? 1 / std::sqrt(static_cast<double>(head_width_)) : 1,
      .causal = context.causal,
      .spans = context.window > 0 || context.documents.defined() ? context.spans() : at::Tensor(),
      .window = context.window,
      .sinks = *sinks_,
      .dropout = batch.dropout(model_.attention_dropout, "probabilities", layer_, model_.heads),
      .recurring = context.training};
  problem.scale *= batch.score_factor * model_.score_factor;
  // With the weights a, sum(a v) + (1 - sum(a)) r is sum(a (v - r)) + r, which any kernel can take.
  at::Tensor remainder;
  std::optional<QueriesAndKeys> changed;
  for (const Encoding* encoding : encodings_) {
    if (const at::Tensor own = encoding->remainder(context); own.defined()) {
      remainder = own.to(problem.qkv.scalar_type());
      problem.qkv = problem.qkv - at::constant_pad_nd(remainder.unsqueeze(0), {0, 0, 0, 0, 2, 0});
    }
    problem.scale *= encoding->score_factor();
    const PositionTables::Tables tables = tables_.of(*encoding, context);
    change_queries_and_keys(*encoding, x, context, tables.rotation, problem, changed);
    if (tables.bias.defined()) {
      problem.bias = problem.bias.defined() ? problem.bias + tables.bias : tables.bias;
    }
  }
  if (changed) {
    const auto packed = [&](const at::Tensor& part) {
      return part.transpose(1, 2).to(problem.qkv.scalar_type());
    };
    at::Tensor values = problem.qkv.select(2, 2);
    if (const std::int64_t more = changed->queries.size(3) - head_width_; more > 0) {
      values = at::constant_pad_nd(values, {0, more});
      problem.value_width = head_width_;
    }
    problem.qkv = at::stack({packed(changed->queries), packed(changed->keys), values}, 2);
  }
  for (const Encoding* encoding : encodings_) {
    if (encoding->traits().works_on_blocks) {
      std::ranges::move(encoding->score_terms(x, problem.scale, context),
                        std::back_inserter(problem.terms));
    }
  }
  if (batch.observer != nullptr) {
    problem.terms.emplace_back(BlockHooks{batch.observer, context, x});
  }
  if (context.training) {
    kernel_ = name_of(kernels.choose_attention(problem));
  }
  at::Tensor heads = kernels.attention(problem);
  const at::ScalarType type = heads.scalar_type();
  heads = remainder.defined() ? heads + remainder.flatten() : heads;
  for (const Encoding* encoding : encodings_) {
    heads = encoding->adjust_heads(heads, context);
  }
  return heads.scalar_type() == type ? heads : heads.to(type);
}

}  // namespace posweep
