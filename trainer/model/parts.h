#pragma once

#include <string>

#include "encodings/parameters.h"
#include "trainer/kernels/kernels.h"
#include "trainer/model/options.h"

namespace posweep {

/// The linear layers that an init scheme tells apart.
enum class LinearRole : std::uint8_t { qkv, attention_out, ffn_up, ffn_down };

class Linear {
 public:
  /// `outs` has the output width of each matrix stacked in the weight, such as q, k and v.
  Linear(const ParameterScope& scope, const ModelOptions& model, LinearRole role, std::int64_t in,
         const std::vector<std::int64_t>& outs);

  Weights weights() const { return {*weight_, *bias_}; }

 private:
  Parameter weight_;
  Parameter bias_;
};

/// The model's kind of norm, or the identity where it is not `present`.
class Norm {
 public:
  Norm(const ParameterScope& scope, const ModelOptions& model, bool present);

  /// Both add x's pending branch into its sum, and return the normalised sum. for_products() may
  /// round its result, so only matrix products should read it.
  at::Tensor operator()(const Kernels& kernels, Residual& x) const;
  at::Tensor for_products(const Kernels& kernels, Residual& x) const;
  /// Normalises the stream itself, as after a sublayer.
  Residual of_stream(const Kernels& kernels, Residual x) const {
    return gain_ ? Residual{(*this)(kernels, x)} : x;
  }

 private:
  NormWeights weights() const { return {{*gain_, *bias_}, epsilon_, centred_}; }

  Parameter gain_;
  Parameter bias_;
  double epsilon_;
  bool centred_;
};

/// A Canon layer (Allen-Zhu 2025): x plus its causal convolution of four taps. The identity unless
/// the model has them.
class Canon {
 public:
  Canon(const ParameterScope& scope, const ModelOptions& model, std::int64_t width);

  at::Tensor operator()(const Kernels& kernels, const at::Tensor& x,
                        const EncodingContext& context) const {
    return taps_ ? kernels.add_convolution(x, *taps_, context.document_positions()) : x;
  }

 private:
  Parameter taps_;
};

Init token_table_init(const ModelOptions& model);
Init untied_head_init(const ModelOptions& model);
Init xavier_init(std::int64_t in, std::int64_t out, double gain = 1);

}  // namespace posweep
