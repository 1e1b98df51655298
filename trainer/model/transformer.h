#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "trainer/model/block.h"
#include "trainer/model/options.h"
#include "trainer/model/vocabulary.h"

namespace posweep {

/// The model. Constructing it only declares its parameters; FlatLayout gives them memory.
class Transformer {
 public:
  /// Called in the backward pass once the parameters from this index on have their gradients.
  using GradientsDone = std::function<void(std::size_t first_parameter)>;

  Transformer(const ModelSpec& spec, std::int64_t vocabulary_size,
              std::shared_ptr<const Kernels> kernels = std::make_shared<Kernels>());
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;

  /// Tables, head and encoding first, then block by block: backward finishes them last to first.
  const ParameterList& parameters() const { return parameters_; }
  const Encoding& encoding() const { return *encoding_; }
  std::int64_t vocabulary_size() const { return vocabulary_size_; }
  /// The names of the attention kernels used in the latest training pass, as in "flash, blocks".
  std::string attention_kernels() const;

  /// What the head reads, [B, T, W]. `layer_outputs` gets the embeddings, then each block's output.
  at::Tensor hidden(const DeviceBatch& given, std::vector<at::Tensor>* layer_outputs = nullptr,
                    const GradientsDone& done = {}) const;

  /// Adds the gradient of the targets' summed loss to the parameters', and returns that sum.
  at::Tensor backpropagate(const DeviceBatch& batch, const GradientsDone& done = {}) const;

  /// Without gradients.
  TokenScores score(const DeviceBatch& batch, HeadOutput wanted = HeadOutput::losses) const;
  at::Tensor logits(const at::Tensor& hidden) const { return vocabulary_->logits(hidden); }

 private:
  at::Tensor embed_tokens(const DeviceBatch& batch) const;

  ModelOptions model_;
  ModelShape shape_;
  std::int64_t vocabulary_size_;
  std::shared_ptr<const Kernels> kernels_;
  bool recompute_;
  ParameterList parameters_;
  std::unique_ptr<Vocabulary> vocabulary_;
  Parameter mask_;  // the embedding of kMaskedInput, which the head never predicts
  std::unique_ptr<Encoding> encoding_;
  double long_window_scale_ = 0;
  std::vector<Block> blocks_;
  std::vector<std::size_t> first_parameter_of_block_;
  std::optional<Norm> final_norm_;
};

}  // namespace posweep
