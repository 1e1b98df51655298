#include "trainer/model/block.h"

#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

namespace posweep {
namespace {

bool is_gated(Activation activation) {
  return activation == Activation::geglu || activation == Activation::swiglu;
}

cpu::Activation kernel_activation(Activation activation) {
  switch (activation) {
    case Activation::gelu_tanh:
      return cpu::Activation::gelu_tanh;
    case Activation::relu:
      return cpu::Activation::relu;
    case Activation::silu:
    case Activation::swiglu:
      return cpu::Activation::silu;
    case Activation::gelu:
    case Activation::geglu:
      break;
  }
  return cpu::Activation::gelu;
}

/// Applies an encoding's change to queries and keys after those of the ones before it. A rotation
/// that comes last stays in the problem, for the attention kernel.
void change_queries_and_keys(const Encoding& encoding, const EncodingContext& context,
                             const std::optional<Rotation>& rotation, AttentionProblem& problem,
                             std::optional<QueriesAndKeys>& changed) {
  const auto so_far = [&] {
    const at::Tensor& qkv = problem.qkv;
    return changed
               ? *changed
               : QueriesAndKeys{qkv.select(2, 0).transpose(1, 2), qkv.select(2, 1).transpose(1, 2)};
  };
  if (problem.rotation && (rotation || encoding.transforms())) {
    changed = rotate(so_far(), *std::exchange(problem.rotation, {}));
  }
  if (encoding.transforms()) {
    changed = encoding.transform(so_far(), context);
  }
  if (rotation) {
    problem.rotation = rotation;
  }
}

}  // namespace

Block::Block(const ParameterScope& scope, const ModelOptions& model, std::int64_t layer,
             const Encoding& encoding)
    : model_(model),
      layer_(layer),
      attention_norm_(scope.nested("attention_norm"), model, model.norm_place != NormPlace::post),
      qkv_(scope.nested("attention.qkv"), model, LinearPlace::qkv, model.width, 3 * model.width),
      attention_out_(scope.nested("attention.out"), model, LinearPlace::attention_out, model.width,
                     model.width),
      attention_post_norm_(scope.nested("attention_post_norm"), model,
                           model.norm_place != NormPlace::pre),
      ffn_norm_(scope.nested("ffn_norm"), model, model.norm_place != NormPlace::post),
      ffn_up_(scope.nested("ffn.up"), model, LinearPlace::ffn_up, model.width,
              model.ffn_width * (is_gated(model.activation) ? 2 : 1)),
      ffn_down_(scope.nested("ffn.down"), model, LinearPlace::ffn_down, model.ffn_width,
                model.width),
      ffn_post_norm_(scope.nested("ffn_post_norm"), model, model.norm_place != NormPlace::pre) {
  encoding.list_for_layer(layer, encodings_);
}

Residual Block::forward(const Kernels& kernels, Residual x, const DeviceBatch& batch) const {
  // Terms read the layer's input, and get it unrounded.
  const at::Tensor input = std::ranges::any_of(encodings_, &Encoding::works_on_blocks)
                               ? attention_norm_(kernels, x)
                               : attention_norm_.for_products(kernels, x);
  x = kernels.add_linear(x.sum, attend(kernels, input, batch), attention_out_.weights(),
                         batch.dropout(model_.dropout, "attention", layer_));
  x = attention_post_norm_.of_stream(kernels, x);

  at::Tensor wide =
      kernels.activated_linear(ffn_norm_.for_products(kernels, x), ffn_up_.weights(),
                               kernel_activation(model_.activation), is_gated(model_.activation));
  wide = kernels.drop(wide, batch.dropout(model_.activation_dropout, "activation", layer_));
  x = kernels.add_linear(x.sum, wide, ffn_down_.weights(),
                         batch.dropout(model_.dropout, "ffn", layer_));
  return ffn_post_norm_.of_stream(kernels, x);
}

at::Tensor Block::attend(const Kernels& kernels, const at::Tensor& x,
                         const DeviceBatch& batch) const {
  EncodingContext context = batch.context;
  context.layer = layer_;
  const std::int64_t head_width = model_.width / model_.heads;
  AttentionProblem problem{
      .qkv = kernels.linear(x, qkv_.weights())
                 .view({x.size(0), x.size(1), 3, model_.heads, head_width}),
      .scale = model_.scale_scores ? 1 / std::sqrt(static_cast<double>(head_width)) : 1,
      .causal = context.causal,
      .dropout = batch.dropout(model_.attention_dropout, "probabilities", layer_, model_.heads),
      .recurring = context.training};
  std::optional<QueriesAndKeys> changed;
  for (const Encoding* encoding : encodings_) {
    problem.scale *= encoding->score_factor();
    const PositionTables::Tables tables = tables_.of(*encoding, context);
    change_queries_and_keys(*encoding, context, tables.rotation, problem, changed);
    if (tables.bias.defined()) {
      problem.bias = problem.bias.defined() ? problem.bias + tables.bias : tables.bias;
    }
  }
  if (changed) {
    const auto packed = [&](const at::Tensor& part) {
      return part.transpose(1, 2).to(problem.qkv.scalar_type());
    };
    problem.qkv =
        at::stack({packed(changed->queries), packed(changed->keys), problem.qkv.select(2, 2)}, 2);
  }
  for (const Encoding* encoding : encodings_) {
    if (encoding->works_on_blocks()) {
      std::ranges::move(encoding->score_terms(x, problem.scale, context),
                        std::back_inserter(problem.terms));
    }
  }
  if (context.training) {
    attention_kernel_ = name_of(kernels.choose_attention(problem));
  }
  return kernels.attention(problem);
}

}  // namespace posweep
