#include "trainer/model/block.h"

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

}  // namespace

Block::Block(const ParameterScope& scope, const ModelOptions& model, std::int64_t layer,
             const Encoding& encoding)
    : model_(model),
      layer_(layer),
      attention_norm_(scope.nested("attention_norm"), model,
                      model.norm_position != NormPosition::post),
      attention_canon_(scope.nested("attention_canon"), model, model.width),
      attention_(scope.nested("attention"), model, layer, encoding),
      attention_out_(scope.nested("attention.out"), model, LinearRole::attention_out,
                     model.attention_width(), {model.width}),
      attention_post_norm_(scope.nested("attention_post_norm"), model,
                           model.norm_position != NormPosition::pre),
      ffn_norm_(scope.nested("ffn_norm"), model, model.norm_position != NormPosition::post),
      ffn_canon_(scope.nested("ffn_canon"), model, model.width),
      ffn_up_(scope.nested("ffn.up"), model, LinearRole::ffn_up, model.width,
              std::vector(is_gated(model.activation) ? 2 : 1, model.ffn_width)),
      wide_canon_(scope.nested("ffn.canon"), model,
                  model.ffn_width * (is_gated(model.activation) ? 2 : 1)),
      ffn_down_(scope.nested("ffn.down"), model, LinearRole::ffn_down, model.ffn_width,
                {model.width}),
      ffn_post_norm_(scope.nested("ffn_post_norm"), model,
                     model.norm_position != NormPosition::pre) {}

Residual Block::forward(const Kernels& kernels, Residual x, const DeviceBatch& batch) const {
  const EncodingContext& context = batch.context;
  // The norm's output may be rounded to the matmul precision if only matrix products read it.
  at::Tensor input = attention_.reads_input() || model_.canon
                         ? attention_canon_(kernels, attention_norm_(kernels, x), context)
                         : attention_norm_.for_products(kernels, x);
  const auto ffn_input = [&] {
    return model_.canon ? ffn_canon_(kernels, ffn_norm_(kernels, x), context)
                        : ffn_norm_.for_products(kernels, x);
  };
  const at::Tensor parallel_input = model_.parallel_residual ? ffn_input() : at::Tensor();
  x = kernels.add_linear(x.sum, attention_.forward(kernels, input, batch), attention_out_.weights(),
                         batch.dropout(model_.dropout, "attention", layer_));
  x = model_.parallel_residual ? Residual{kernels.total(x)}
                               : attention_post_norm_.of_stream(kernels, x);
  input = model_.parallel_residual ? parallel_input : ffn_input();

  const cpu::Activation activation = kernel_activation(model_.activation);
  const bool gated = is_gated(model_.activation);
  at::Tensor wide;
  if (model_.canon) {
    wide = kernels.activate(wide_canon_(kernels, kernels.linear(input, ffn_up_.weights()), context),
                            activation, gated);
  } else {
    wide = kernels.activated_linear(input, ffn_up_.weights(), activation, gated);
  }
  wide = kernels.drop(wide, batch.dropout(model_.activation_dropout, "activation", layer_));
  x = kernels.add_linear(x.sum, wide, ffn_down_.weights(),
                         batch.dropout(model_.dropout, "ffn", layer_));
  return ffn_post_norm_.of_stream(kernels, x);
}

}  // namespace posweep
