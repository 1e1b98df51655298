#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "encodings/parameters.h"
#include "trainer/kernels/threads.h"

namespace posweep {

/// Where each parameter lies in one flat buffer. Weights, gradients and optimizer state all have
/// this layout, so that reducing, clipping and updating are a few large operations.
class FlatLayout {
 public:
  /// The buffer is whole pages of this many values; the gaps hold zeros.
  static constexpr std::int64_t kPage = 1024;

  explicit FlatLayout(ParameterList parameters);

  const ParameterList& parameters() const { return parameters_; }
  std::int64_t size() const { return size_; }
  IndexRange range_of(std::size_t parameter) const;
  /// A parameter's part of a flat buffer, in its own shape.
  at::Tensor view(const at::Tensor& flat, std::size_t parameter) const;
  /// Shard `index` of `parts` nearly equal ones. No shard splits a block's matrix: Muon needs it
  /// whole.
  IndexRange shard(std::int64_t index, std::int64_t parts) const;

  /// Draws the first weights of a run: on the CPU, so that they are the same on any device.
  void initialise(const at::Tensor& flat, std::int64_t seed) const;

  /// Points the parameters of a model with this layout into the buffers. Without `gradients`
  /// the model can only be evaluated.
  void bind(const ParameterList& model, const at::Tensor& values,
            const at::Tensor& gradients) const;

 private:
  ParameterList parameters_;
  std::vector<std::int64_t> offsets_;
  std::int64_t size_ = 0;
};

}  // namespace posweep
