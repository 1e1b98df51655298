#include "trainer/model/transformer.h"

#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "encodings/read.h"
#include "support/text.h"
#include "trainer/kernels/autograd.h"
#include "trainer/model/mup.h"

namespace posweep {

Transformer::Transformer(const ModelSpec& spec, std::int64_t vocabulary_size,
                         std::shared_ptr<const Kernels> kernels)
    : model_(spec.options),
      shape_(spec.shape),
      vocabulary_size_(vocabulary_size),
      kernels_(std::move(kernels)),
      recompute_(spec.recompute) {
  const ParameterScope root(parameters_, model_.layers);
  vocabulary_ = model_.adaptive_cutoffs.empty()
                    ? full_vocabulary(root, model_, vocabulary_size)
                    : adaptive_vocabulary(root, model_, vocabulary_size);
  if (!shape_.causal) {
    mask_ =
        root.declare("embedding.mask", {model_.width}, token_table_init(model_), Role::token_table);
  }
  Config encoding = spec.encoding;
  long_window_scale_ = take_long_window_scale(encoding);
  encoding_ = read_encoding(encoding, shape_, root.nested("encoding"));
  for (std::int64_t layer = 0; layer < model_.layers; ++layer) {
    first_parameter_of_block_.push_back(parameters_.size());
    blocks_.emplace_back(root.nested("blocks." + std::to_string(layer)), model_, layer, *encoding_);
  }
  final_norm_.emplace(root.nested("final_norm"), model_, model_.final_norm);
  if (spec.mup) {
    apply_mup(parameters_, model_, *spec.mup);
  }
}

std::string Transformer::attention_kernels() const {
  std::set<std::string> names;
  for (const Block& block : blocks_) {
    names.emplace(block.attention_kernel());
  }
  return join({names.begin(), names.end()}, ", ");
}

at::Tensor Transformer::embed_tokens(const DeviceBatch& batch) const {
  if (!mask_) {
    return vocabulary_->embed(*kernels_, batch);
  }
  DeviceBatch shown = batch;
  shown.inputs = batch.inputs.clamp_min(0);
  return at::where(batch.inputs.eq(kMaskedInput).unsqueeze(2), *mask_,
                   vocabulary_->embed(*kernels_, shown));
}

at::Tensor Transformer::hidden(const DeviceBatch& given, std::vector<at::Tensor>* layer_outputs,
                               const GradientsDone& done) const {
  DeviceBatch batch = given;
  batch.context.train_length = shape_.train_length;
  batch.context.causal = shape_.causal;
  const double stretch =
      static_cast<double>(batch.context.length) / static_cast<double>(shape_.train_length);
  batch.score_factor = 1 + (long_window_scale_ * std::log(std::max(1.0, stretch)));
  if (model_.document_mask) {
    batch.context.documents = batch.documents();
  }

  at::Tensor embedded = embed_tokens(batch);
  if (model_.scale_embeddings) {
    embedded = embedded * std::sqrt(static_cast<double>(model_.width));
  }
  Residual x{kernels_->drop(encoding_->embed(embedded, batch.context),
                            batch.dropout(model_.dropout, "embeddings"))};
  const auto note_output = [&] {
    if (layer_outputs != nullptr) {
      layer_outputs->push_back(kernels_->total(x));
    }
  };
  note_output();
  for (std::size_t layer = 0; layer < blocks_.size(); ++layer) {
    if (done) {
      // Autograd takes later operations first, so this runs once the block is wholly done.
      x.sum = with_gradient(x.sum.detach(), {x.sum},
                            [done, first = first_parameter_of_block_[layer]](const at::Tensor& dx) {
                              done(first);
                              return Tensors{dx};
                            });
    }
    if (recompute_) {
      x = {recomputed({x.sum}, [this, layer, batch](const Tensors& inputs) {
        return kernels_->total(blocks_[layer].forward(*kernels_, {inputs[0]}, batch));
      })};
    } else {
      x = blocks_[layer].forward(*kernels_, x, batch);
    }
    note_output();
  }
  return (*final_norm_)(*kernels_, x);
}

at::Tensor Transformer::backpropagate(const DeviceBatch& batch, const GradientsDone& done) const {
  const c10::AutoGradMode with_graph(true);
  const at::Tensor states = hidden(batch, nullptr, done);
  const TokenScores scores = vocabulary_->score(*kernels_, states, batch, HeadOutput::gradients);
  states.backward(scores.gradient.view(states.sizes()));
  return scores.losses.sum(at::kDouble);
}

TokenScores Transformer::score(const DeviceBatch& batch, HeadOutput wanted) const {
  const c10::NoGradGuard no_graph;
  return vocabulary_->score(*kernels_, hidden(batch), batch, wanted);
}

}  // namespace posweep
