#pragma once

#include <functional>
#include <memory>

#include "trainer/step/replicas.h"

namespace posweep {

/// A batch, and the randomness of its step.
struct PassInputs {
  Batch batch;
  RandomKey random;
};

/// A step's forward and backward pass as a graph that a GPU replays. A small model's step is
/// hundreds of kernels that each take less time to run than to launch.
class CapturedPass {
 public:
  /// Whether a run on one rank can be captured, and would gain.
  static bool suits(const Replicas& replicas);

  /// Captures the pass on `first`, then checks a replay on `other` against an ordinary pass, to
  /// catch host values baked into the graph. On a mismatch it warns and returns null.
  static std::unique_ptr<CapturedPass> try_to_make(Replicas& replicas, const at::Tensor& gradients,
                                                   const PassInputs& first,
                                                   const PassInputs& other);

  CapturedPass(const Replicas& replicas, const PassInputs& inputs);

  /// Sets the gradients to those of the summed loss, and returns that sum, valid until the next
  /// call.
  at::Tensor replay(const PassInputs& inputs);

 private:
  std::int64_t vocabulary_size_;
  DeviceBatch buffers_;
  at::Tensor loss_;
  std::function<void()> replay_;
};

}  // namespace posweep
