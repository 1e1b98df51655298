#pragma once

#include <memory>

#include "encodings/parameters.h"
#include "trainer/kernels/kernels.h"
#include "trainer/model/device_batch.h"
#include "trainer/model/options.h"

namespace posweep {

/// Both ends of the model, which may share weights: tokens to vectors, and the head that turns
/// hidden states [B, T, W] into predictions.
class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  /// [B, T, W]
  virtual at::Tensor embed(const Kernels& kernels, const DeviceBatch& batch) const = 0;

  /// For the B x T targets of the pass. HeadOutput::gradients also adds to the head's own
  /// gradients.
  virtual TokenScores score(const Kernels& kernels, const at::Tensor& hidden,
                            const DeviceBatch& batch, HeadOutput wanted) const = 0;

  /// Logits [..., V], up to a constant per row. They are materialised in full, so pass few rows.
  virtual at::Tensor logits(const at::Tensor& hidden) const = 0;
};

/// One table of the model's width, tied to the head or not.
std::unique_ptr<Vocabulary> full_vocabulary(const ParameterScope& scope, const ModelOptions& model,
                                            std::int64_t size);

/// Tied adaptive input and adaptive softmax (Baevski and Auli 2019): rarer tokens lie in narrower
/// bands, and the head first chooses between the common tokens and those bands.
std::unique_ptr<Vocabulary> adaptive_vocabulary(const ParameterScope& scope,
                                                const ModelOptions& model, std::int64_t size);

}  // namespace posweep
