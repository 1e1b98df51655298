#include "trainer/model/block.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

#include "trainer/kernels/attention.h"
#include "trainer/kernels/autograd.h"

namespace posweep {
namespace {

using Encodings = std::vector<const Encoding*>;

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

/// Whether any of them reads the layer's input.
bool has_hooks(const Encodings& encodings) {
  return std::ranges::any_of(encodings, &Encoding::works_on_blocks);
}

/// Applies every encoding's change to queries and keys in order, but for a rotation that comes
/// last, which it leaves in `fused` for the attention kernel.
at::Tensor change_queries_and_keys(const Encodings& encodings, const EncodingContext& context,
                                   const at::Tensor& qkv, std::optional<Rotation>& fused) {
  QueriesAndKeys both{qkv.select(2, 0).transpose(1, 2), qkv.select(2, 1).transpose(1, 2)};
  bool changed = false;
  for (const Encoding* encoding : encodings) {
    std::optional<Rotation> rotation = encoding->rotation(context);
    if (fused && (rotation || encoding->transforms())) {
      both = rotate(both, *std::exchange(fused, {}));
      changed = true;
    }
    if (encoding->transforms()) {
      both = encoding->transform(both, context);
      changed = true;
    }
    if (rotation) {
      fused = std::move(rotation);
    }
  }
  if (!changed) {
    return qkv;
  }
  const auto packed = [&](const at::Tensor& x) { return x.transpose(1, 2).to(qkv.scalar_type()); };
  return at::stack({packed(both.queries), packed(both.keys), qkv.select(2, 2)}, 2);
}

at::Tensor summed_bias(const Encodings& encodings, const EncodingContext& context,
                       std::int64_t first_distance) {
  const at::Tensor distances = at::arange(first_distance, context.length,
                                          at::TensorOptions(context.device).dtype(at::kLong));
  at::Tensor sum;
  for (const Encoding* encoding : encodings) {
    if (const at::Tensor bias = encoding->distance_bias(distances, context); bias.defined()) {
      sum = sum.defined() ? sum + bias : bias;
    }
  }
  return sum;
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

at::Tensor Block::forward(Compute compute, const at::Tensor& x, const DeviceBatch& batch) const {
  const auto add_to = [&](const at::Tensor& residual, const at::Tensor& inner, const Linear& out,
                          std::string_view place) {
    const Dropout dropout = batch.dropout(model_.dropout, place, layer_);
    return dropout.rate == 0
               ? linear(compute, inner, out.weights(), residual)
               : dropout.add(compute, residual, linear(compute, inner, out.weights()));
  };
  const at::Tensor attended =
      attend(compute, attention_norm_(compute, x, /*for_products=*/!has_hooks(encodings_)), batch);
  const at::Tensor middle =
      attention_post_norm_(compute, add_to(x, attended, attention_out_, "attention"));
  const at::Tensor expanded =
      feed_forward(compute, ffn_norm_(compute, middle, /*for_products=*/true), batch);
  return ffn_post_norm_(compute, add_to(middle, expanded, ffn_down_, "ffn"));
}

at::Tensor Block::attend(Compute compute, const at::Tensor& x, const DeviceBatch& batch) const {
  EncodingContext context = batch.context;
  context.layer = layer_;
  const std::int64_t head_width = model_.width / model_.heads;
  AttentionOptions options{
      .scale = model_.scale_scores ? 1 / std::sqrt(static_cast<double>(head_width)) : 1,
      .causal = context.causal,
      .dropout = batch.dropout(model_.attention_dropout, "probabilities", layer_)};
  for (const Encoding* encoding : encodings_) {
    options.scale *= encoding->score_factor();
  }
  const at::Tensor qkv = change_queries_and_keys(
      encodings_, context,
      linear(compute, x, qkv_.weights()).view({x.size(0), x.size(1), 3, model_.heads, head_width}),
      options.rotation);
  options.bias = summed_bias(encodings_, context, options.first_distance(context.length));
  if (has_hooks(encodings_)) {
    for (const Encoding* encoding : encodings_) {
      options.hooks.push_back(
          {encoding, context, x,
           encoding->has_gates() ? encoding->gate_sums(x, context) : at::Tensor()});
    }
  }
  // Evaluation meets many shapes.
  compute.device.cudnn = compute.device.cudnn && context.training;
  if (context.training) {
    attention_kernel_ = name_of(choose_attention(compute, qkv, options));
  }
  return attention(compute, qkv, options);
}

at::Tensor Block::feed_forward(Compute compute, const at::Tensor& x,
                               const DeviceBatch& batch) const {
  const cpu::Activation activation = kernel_activation(model_.activation);
  const Dropout dropout = batch.dropout(model_.activation_dropout, "activation", layer_);
  if (!is_gated(model_.activation)) {
    return dropout.apply(compute, activated_linear(compute, x, ffn_up_.weights(), activation));
  }
  const Tensors halves = linear(compute, x, ffn_up_.weights()).chunk(2, 2);
  return dropout.apply(compute, activate(halves[0], activation) * halves[1]);
}

}  // namespace posweep
