#include "trainer/model/parts.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace posweep {
namespace {

double inverse_root(std::int64_t n) { return 1 / std::sqrt(static_cast<double>(n)); }

/// What torch.nn.Linear does, for weights and biases alike.
Init fan_in_init(std::int64_t in) { return Init::uniform(-inverse_root(in), inverse_root(in)); }

Init weight_init(const ModelOptions& model, LinearRole role, std::int64_t in, std::int64_t out) {
  const bool ends_sublayer = role == LinearRole::attention_out || role == LinearRole::ffn_down;
  switch (model.init) {
    case InitScheme::gpt2:
      return Init::normal(model.init_std * (ends_sublayer ? inverse_root(2 * model.layers) : 1));
    case InitScheme::fairseq:
      if (role == LinearRole::qkv) {
        return xavier_init(in, in, 1 / std::numbers::sqrt2);
      }
      return role == LinearRole::attention_out ? xavier_init(in, out) : fan_in_init(in);
    case InitScheme::t5:
      if (role == LinearRole::qkv && !model.scale_scores) {  // the queries carry the scale
        const double unit = inverse_root(in);
        std::vector by_head(model.heads + (2 * model.kv_heads), unit);
        std::fill_n(by_head.begin(), model.heads, unit * inverse_root(model.head_width));
        return Init::normal(by_head);
      }
      return Init::normal(inverse_root(in));
    case InitScheme::pytorch:
      break;
  }
  return fan_in_init(in);
}

Init bias_init(const ModelOptions& model, LinearRole role, std::int64_t in) {
  const bool drawn = model.init == InitScheme::pytorch ||
                     (model.init == InitScheme::fairseq && role != LinearRole::attention_out);
  return drawn ? fan_in_init(in) : Init::constant(0);
}

}  // namespace

Init xavier_init(std::int64_t in, std::int64_t out, double gain) {
  const double bound = gain * std::sqrt(6.0) * inverse_root(in + out);
  return Init::uniform(-bound, bound);
}

Init token_table_init(const ModelOptions& model) {
  if (model.init == InitScheme::gpt2) {
    return Init::normal(model.init_std);
  }
  // The other schemes all feed the first block values of deviation 1.
  const bool scaled = model.scale_embeddings || model.init == InitScheme::fairseq;
  return Init::normal(scaled ? inverse_root(model.width) : 1);
}

Init untied_head_init(const ModelOptions& model) {
  if (model.init == InitScheme::pytorch) {
    return fan_in_init(model.width);
  }
  return Init::normal(model.init == InitScheme::gpt2 ? model.init_std : inverse_root(model.width));
}

Linear::Linear(const ParameterScope& scope, const ModelOptions& model, LinearRole role,
               std::int64_t in, const std::vector<std::int64_t>& outs) {
  const std::int64_t out = std::reduce(outs.begin(), outs.end());
  weight_ = scope.declare_matrices("weight", outs, in, weight_init(model, role, in, out));
  bias_ = model.bias ? scope.declare("bias", {out}, bias_init(model, role, in)) : Parameter();
}

Canon::Canon(const ParameterScope& scope, const ModelOptions& model, std::int64_t width)
    : taps_(model.canon ? scope.declare("taps", {4, width}, fan_in_init(4)) : Parameter()) {}

Norm::Norm(const ParameterScope& scope, const ModelOptions& model, bool present)
    : epsilon_(model.norm_eps), centred_(model.norm == NormKind::layer) {
  if (present) {
    gain_ = scope.declare("weight", {model.width}, Init::constant(1));
  }
  if (present && centred_ && model.bias) {
    bias_ = scope.declare("bias", {model.width}, Init::constant(0));
  }
}

at::Tensor Norm::operator()(const Kernels& kernels, Residual& x) const {
  x = {kernels.total(x)};
  return gain_ ? kernels.normalise(x.sum, weights()) : x.sum;
}

at::Tensor Norm::for_products(const Kernels& kernels, Residual& x) const {
  return gain_ ? kernels.normalise_for_products(x, weights()) : (*this)(kernels, x);
}

}  // namespace posweep
