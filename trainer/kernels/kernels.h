#pragma once

#include <memory>

#include "trainer/kernels/attention.h"
#include "trainer/kernels/cpu/simd/rows.h"
#include "trainer/kernels/device_kernels.h"
#include "trainer/kernels/dropout.h"
#include "trainer/kernels/tensors.h"

namespace posweep {

/// Parameters as they are stored: see gradient_buffer. The bias may be undefined.
struct Weights {
  at::Tensor weight;
  at::Tensor bias;
};

/// Layer norm over the last dimension or, if not `centred`, RMS norm.
struct NormWeights : Weights {
  double epsilon = 0;
  bool centred = true;
};

/// The residual stream [B, T, W], which is sum + dropout(branch). A back end may leave the branch
/// for the next norm to add in its own pass; otherwise it is undefined.
struct Residual {
  at::Tensor sum;
  at::Tensor branch;
  Dropout dropout;
};

struct TokenScores {
  at::Tensor losses;    // [N], in nats; 0 for an ignored target
  at::Tensor best;      // int64 [N], the likeliest token; meaningless for an ignored target
  at::Tensor gradient;  // [N, W], of the summed loss with respect to the hidden states
};

enum class HeadOutput : std::uint8_t { losses, best, gradients };

/// The model's large operations. This class is the reference (reference/): ordinary ATen
/// operations, on any device and in any floating type. The back ends in cpu/, library/ and gpu/
/// override what they speed up, and are tested against it.
class Kernels {
 public:
  /// Matrix products round their factors to `narrow_type`, unless that is float32.
  explicit Kernels(at::ScalarType narrow_type = at::kFloat) : narrow_type_(narrow_type) {}
  virtual ~Kernels() = default;

  at::ScalarType narrow_type() const { return narrow_type_; }
  /// x in the type that matrix products take. Weights may come from keep_rounded()'s copy.
  virtual at::Tensor for_product(const at::Tensor& x) const;
  /// Rounds the flat buffer of all weights at once, for the passes until it is called with an
  /// undefined tensor. The weights must not change meanwhile.
  void keep_rounded(const at::Tensor& flat);

  /// Rows of `table` [V, W] for `ids` [...], as [..., W].
  virtual at::Tensor look_up(const at::Tensor& table, const at::Tensor& ids) const;

  /// x [..., in] times weight [out, in] transposed, plus the bias.
  virtual at::Tensor linear(const at::Tensor& x, const Weights& weights) const;
  /// If `gated`, the activation of the first half, times the second half.
  virtual at::Tensor activate(const at::Tensor& x, cpu::Activation activation, bool gated) const;
  virtual at::Tensor activated_linear(const at::Tensor& x, const Weights& weights,
                                      cpu::Activation activation, bool gated) const {
    return activate(linear(x, weights), activation, gated);
  }
  /// x + causal_convolution(x, taps, token_positions), in x's type.
  virtual at::Tensor add_convolution(const at::Tensor& x, const at::Tensor& taps,
                                     const at::Tensor& token_positions) const;
  /// residual + dropout(linear(x))
  virtual Residual add_linear(const at::Tensor& residual, const at::Tensor& x,
                              const Weights& weights, const Dropout& dropout) const;
  virtual at::Tensor total(const Residual& x) const;

  virtual at::Tensor normalise(const at::Tensor& x, const NormWeights& norm) const;
  /// Adds x's pending branch to its sum, and returns the normalised sum. The result may be in
  /// narrow_type(), so use it only as the input of matrix products.
  virtual at::Tensor normalise_for_products(Residual& x, const NormWeights& norm) const;

  /// For x [B, rows, columns] or [B, H, rows, columns].
  at::Tensor drop(const at::Tensor& x, const Dropout& dropout) const {
    return dropout.rate == 0 ? x : apply_masks(x, dropout);
  }

  /// [B, T, H x the values' width]. On every path memory is linear in T.
  at::Tensor attention(const AttentionProblem& problem) const;
  virtual AttentionKernel choose_attention(const AttentionProblem& /*problem*/) const {
    return AttentionKernel::chunked;
  }
  /// scale x a x b, in float32 or better, for the blocks' [B, H, M, K] and [B, H, K, N].
  virtual at::Tensor block_product(const at::Tensor& a, const at::Tensor& b, double scale) const;

  /// The cross-entropy of softmax(hidden [N, W] x weight [V, W] transposed) for int64 `targets`
  /// [N], a chunk of rows at a time, so that the logits never exist whole. HeadOutput::gradients
  /// also adds to the weight's gradient buffer while each chunk is at hand. Nothing enters
  /// autograd's graph. With the targets on the host, the ignored rows are left out; with them on a
  /// GPU, no shape depends on them.
  TokenScores cross_entropy(const at::Tensor& hidden, const at::Tensor& weight,
                            const at::Tensor& targets, HeadOutput wanted) const;

  /// A chunk of cross_entropy()'s rows, with no ignored targets, and the views for its results.
  struct Chunk {
    at::Tensor hidden;
    at::Tensor targets;
    at::Tensor weight;  // rounded, and maybe padded beyond `vocabulary` rows
    std::int64_t vocabulary;
    TokenScores scores;
    at::Tensor d_weight;  // undefined if no gradients are wanted
  };

 protected:
  virtual at::Tensor apply_masks(const at::Tensor& x, const Dropout& dropout) const;
  virtual at::Tensor attend(const AttentionProblem& problem) const;
  virtual void score(const Chunk& chunk) const;
  /// Fills the chunk's losses from its `logits` and, if it is defined, `d_logits`.
  virtual void softmax(at::Tensor logits, const Chunk& chunk, at::Tensor d_logits) const;

 private:
  TokenScores score_in_chunks(const at::Tensor& hidden, const at::Tensor& parameter,
                              const at::Tensor& targets, HeadOutput wanted) const;

  at::ScalarType narrow_type_;
  at::Tensor flat_;
  at::Tensor rounded_;
};

/// Throws if an int64 target on the host is outside the vocabulary and not kIgnoredTarget. The
/// kernels would read past the end of a row. Returns the number that are not ignored.
std::int64_t check_targets(const at::Tensor& targets, std::int64_t vocabulary_size);

/// The fastest back end for a device and a precision.
std::unique_ptr<Kernels> fused_kernels(at::Device device, at::ScalarType narrow_type,
                                       const DeviceKernels& offered = {});

}  // namespace posweep
