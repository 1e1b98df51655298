// The arithmetic of the operations that PyTorch has only for CUDA. What they accept there is
// tested on the null card.

#include <ATen/ops/scaled_dot_product_attention.h>
#include <torch/library.h>

#include <algorithm>
#include <span>

#include "tests/test_device/test_device.h"
#include "trainer/kernels/autograd.h"

namespace posweep::testing {
namespace {

using at::Tensor;
using Bias = std::optional<Tensor>;

Tensor exact_on_host(const Tensor& x) {
  return x.defined() ? x.detach().to(at::kCPU).to(at::kFloat) : x;
}

/// out = beta x self + alpha x a x b, for bf16 a and b.
Tensor& wide_product(const Tensor& self, const Tensor& a, const Tensor& b, at::ScalarType /*type*/,
                     const at::Scalar& beta, const at::Scalar& alpha, Tensor& out) {
  note_operation("wide product");
  perform({self, a, b, out}, [alpha, beta](const Tensors& t) {
    const Tensor product = exact_on_host(t[1]).matmul(exact_on_host(t[2])).mul(alpha);
    t[3].copy_(beta.equal(0) ? product : product.add(exact_on_host(t[0]), beta));
  });
  return out;
}

/// Like the real kernels, it keeps only its inputs for the backward pass.
Tensor attend(const std::string& kernel, const Tensors& inputs, bool causal,
              std::optional<double> scale) {
  note_operation(kernel);
  const auto on_host = [causal, scale](const Tensors& x) {
    return at::scaled_dot_product_attention(x[0], x[1], x[2], x[3].defined() ? Bias(x[3]) : Bias(),
                                            0, causal, scale);
  };
  const auto fetch = [](const Tensors& t) {
    Tensors fetched;
    for (const Tensor& x : std::span(t).first(4)) {
      fetched.push_back(x.defined() ? exact_on_host(x).requires_grad_() : x);
    }
    return fetched;
  };
  // In the layout that the real ones give, [B, T, H, D].
  const auto like = [](const Tensor& x) {
    return x.defined() ? x.new_empty({x.size(0), x.size(2), x.size(1), x.size(3)}).transpose(1, 2)
                       : x;
  };
  Tensors forward = inputs;
  forward.push_back(like(inputs[0]).detach());
  perform(forward, [=](const Tensors& t) { t[4].copy_(on_host(fetch(t)).detach()); });
  return with_gradient(forward[4], inputs, [=](const Tensor& gradient) {
    note_operation(kernel + " backward");
    Tensors all = inputs;
    std::ranges::transform(inputs, std::back_inserter(all), like);
    all[7] = all[3].defined() && all[3].requires_grad() ? all[7] : Tensor();
    all.push_back(gradient);
    perform(all, [=](const Tensors& t) {
      const Tensors found = gradients_of(on_host, fetch(t), exact_on_host(t[8]));
      for (std::size_t i = 0; i < 4; ++i) {
        if (t[4 + i].defined()) {
          t[4 + i].copy_(found[i]);
        }
      }
    });
    return Tensors(all.begin() + 4, all.begin() + 8);
  });
}

using ManyResults =
    std::tuple<Tensor, Tensor, Tensor, Tensor, c10::SymInt, c10::SymInt, Tensor, Tensor, Tensor>;

ManyResults cudnn(const Tensor& q, const Tensor& k, const Tensor& v, const Bias& /*bias*/,
                  bool /*log_sums*/, double /*dropout*/, bool causal, bool /*debug*/,
                  std::optional<double> scale) {
  ManyResults results;
  std::get<0>(results) = attend("cudnn", {q, k, v, {}}, causal, scale);
  return results;
}

ManyResults flash(const Tensor& q, const Tensor& k, const Tensor& v, double /*dropout*/,
                  bool causal, bool /*debug*/, std::optional<double> scale) {
  ManyResults results;
  std::get<0>(results) = attend("flash", {q, k, v, {}}, causal, scale);
  return results;
}

std::tuple<Tensor, Tensor, Tensor, Tensor> efficient(const Tensor& q, const Tensor& k,
                                                     const Tensor& v, const Bias& bias,
                                                     bool /*log_sums*/, double /*dropout*/,
                                                     bool causal, std::optional<double> scale) {
  return {attend("efficient", {q, k, v, bias.value_or(Tensor())}, causal, scale), {}, {}, {}};
}

}  // namespace

// NOLINTBEGIN(bugprone-throwing-static-initialization): this is how LibTorch registers
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("addmm.dtype_out", wide_product);
  library.impl("baddbmm.dtype_out", wide_product);
  library.impl("_scaled_dot_product_cudnn_attention", cudnn);
  library.impl("_scaled_dot_product_flash_attention", flash);
  library.impl("_scaled_dot_product_efficient_attention", efficient);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) { library.impl("addmm.dtype_out", wide_product); }
// NOLINTEND(bugprone-throwing-static-initialization)

}  // namespace posweep::testing
