#include "trainer/kernels/library/kernels.h"

#include <ATen/Context.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/_scaled_dot_product_efficient_attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "encodings/score_terms.h"
#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/reference/attention_blocks.h"
#include "trainer/kernels/trials.h"

namespace posweep {
namespace {

/// `bias` [1, H, Q, K] may be undefined.
at::Tensor fused_attention(AttentionKernel kernel, const at::Tensor& q, const at::Tensor& k,
                           const at::Tensor& v, const at::Tensor& bias, bool causal, double scale) {
  const bool backward = at::GradMode::is_enabled();
  if (kernel == AttentionKernel::cudnn) {
    return std::get<0>(
        at::_scaled_dot_product_cudnn_attention(q, k, v, {}, true, 0, causal, false, scale));
  }
  if (kernel == AttentionKernel::flash) {
    return std::get<0>(at::_scaled_dot_product_flash_attention(q, k, v, 0, causal, false, scale));
  }
  std::optional<at::Tensor> mask;
  if (bias.defined()) {
    mask = bias.to(q.scalar_type()).contiguous();
  }
  if (kernel == AttentionKernel::cpu_flash) {
    return at::scaled_dot_product_attention(q, k, v, mask, 0, causal, scale);
  }
  if (const std::int64_t keys = k.size(2); mask) {  // its rows must start at multiples of 16 values
    // In four dimensions, a bias for one query and key may pass for channels-last, and stay so.
    mask = at::constant_pad_nd(mask->squeeze(0), {0, round_up(keys, 16) - keys})
               .narrow(2, 0, keys)
               .expand({q.size(0), q.size(1), -1, -1});
  }
  return std::get<0>(
      at::_scaled_dot_product_efficient_attention(q, k, v, mask, backward, 0, causal, scale));
}

/// Whether the term only adds a bias, the same for all sequences.
bool is_shared_bias(const ScoreTerm& term) {
  const auto* network = std::get_if<DistanceNetwork>(&term);
  return network != nullptr && network->by_query.size(0) == 1;
}

bool has_bias(const AttentionProblem& problem) {
  return problem.bias.defined() || std::ranges::any_of(problem.terms, is_shared_bias);
}

}  // namespace

/// Unlike autocast, this adds the weight's and the bias's gradients without rounding them to bf16.
at::Tensor LibraryKernels::linear(const at::Tensor& x, const Weights& weights) const {
  if (narrow_type() == at::kFloat) {
    return Kernels::linear(x, weights);
  }
  const auto rounded = [this](const at::Tensor& given) {
    return given.defined() ? for_product(given.detach()).contiguous() : given;
  };
  const at::Tensor input = rounded(x);
  const at::Tensor weight = rounded(weights.weight);
  return with_gradient(
      at::linear(input, weight, rounded(weights.bias)), {x, weights.weight},
      [input, weight, weights, type = x.scalar_type()](const at::Tensor& dy) {
        multiply_into(gradient_buffer(weights.weight), as_rows(dy).t(), as_rows(input), true);
        if (weights.bias.defined()) {
          gradient_buffer(weights.bias).add_(as_rows(dy).sum(0, false, at::kFloat));
        }
        const at::Tensor dx = input.new_empty(input.sizes(), type);
        multiply_into(as_rows(dx), as_rows(dy), weight);
        return Tensors{dx, {}};
      });
}

/// On a GPU's bf16 units, with float32 results.
at::Tensor LibraryKernels::block_product(const at::Tensor& a, const at::Tensor& b,
                                         double scale) const {
  if (narrow_type() == at::kFloat || a.is_cpu()) {
    return Kernels::block_product(a, b, scale);
  }
  const auto rounded = [type = narrow_type()](const at::Tensor& x) {
    return x.detach().to(type).flatten(0, 1);
  };
  const auto product = [scale, heads = a.size(1)](const at::Tensor& x, const at::Tensor& y) {
    at::Tensor z = x.new_empty({x.size(0), x.size(1), y.size(2)}, at::kFloat);
    return at::baddbmm_out(z, z, x, y, at::kFloat, /*beta=*/0, scale).unflatten(0, {-1, heads});
  };
  const at::Tensor left = rounded(a);
  const at::Tensor right = rounded(b);
  return with_gradient(product(left, right).detach(), {a, b}, [=](const at::Tensor& gradient) {
    const at::Tensor dz = rounded(gradient);
    return Tensors{product(dz, right.mT()), product(left.mT(), dz)};
  });
}

bool LibraryKernels::trusts(AttentionKernel kernel, const AttentionProblem& problem) const {
  const at::Tensor& qkv = problem.qkv;
  // cuDNN alone picks its code by the length.
  const bool by_length = kernel == AttentionKernel::cudnn && qkv.size(1) <= 8192;
  return trusts(KernelCase(std::string(name_of(kernel)) + " attention")
                    .with_size("width", qkv.size(4))
                    .with_size("length", by_length ? qkv.size(1) : kTrialLength)
                    .with("bias", has_bias(problem))
                    .with("gates", find_term<KeyDecay>(problem.terms) != nullptr)
                    .with("window", problem.window > 0)
                    .with("documents", problem.spans.defined() && problem.window == 0)
                    .with("sinks", problem.sinks.defined())
                    .with("dropout", problem.dropout.rate > 0)
                    .with("both ways", !problem.causal)
                    .with("float32", narrow_type() == at::kFloat)
                    .with("deterministic", at::globalContext().deterministicAlgorithms()));
}

AttentionKernel LibraryKernels::choose_attention(const AttentionProblem& problem) const {
  using enum AttentionKernel;
  // PyTorch's kernels draw their own dropout masks, so they cannot use ours. On a GPU they load 16
  // bytes at a time, so the head's width must be a multiple of 8.
  const at::Tensor& qkv = problem.qkv;
  const std::int64_t width = qkv.size(4);
  if (problem.has_spans_or_sinks() || problem.dropout.rate > 0) {
    return chunked;
  }
  if (qkv.is_cpu()) {
    return problem.terms.empty() ? cpu_flash : chunked;
  }
  if (!std::ranges::all_of(problem.terms, is_shared_bias) || width % 8 != 0) {
    return chunked;
  }
  if (!has_bias(problem) && qkv.element_size() == 2 && width <= 128) {
    // cuDNN treats a single query as a decoding step, which has no backward pass.
    if (offered_.cudnn && problem.recurring && qkv.size(1) > 1 && trusts(cudnn, problem)) {
      return cudnn;
    }
    if (trusts(flash, problem)) {
      return flash;
    }
  }
  return trusts(efficient, problem) ? efficient : chunked;
}

at::Tensor LibraryKernels::attend(const AttentionProblem& problem) const {
  const AttentionKernel kernel = LibraryKernels::choose_attention(problem);
  if (kernel == AttentionKernel::chunked) {
    return Kernels::attend(problem);
  }
  if (has_bias(problem)) {
    return attend_by_blocks(
        *this, problem, [kernel, scale = problem.scale](const Tensors& t, const at::Tensor& bias) {
          return fused_attention(kernel, t[0], t[1], t[2], bias, /*causal=*/false, scale);
        });
  }
  const Tensors t = problem.unpacked();
  return fused_attention(kernel, t[0], t[1], t[2], {}, problem.causal, problem.scale)
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace posweep
