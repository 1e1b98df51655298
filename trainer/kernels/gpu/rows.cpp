// Launches the kernels of rows.py.

#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/gpu/operations.h"

namespace posweep::gpu {
namespace {

std::int64_t flag(bool value) { return value ? 1 : 0; }

/// The width that a kernel was compiled for: a power of two.
std::size_t padded(std::int64_t width, std::size_t least) {
  return std::max(std::bit_ceil(static_cast<std::size_t>(width)), least);
}

}  // namespace

bool can_rotate(const at::Tensor& qkv, const Rotation& rotation) {
  return qkv.scalar_type() == at::kBFloat16 && is_aligned(qkv.size(4)) && qkv.size(4) <= 128 &&
         is_aligned(rotation.query_cos.size(2));
}

at::Tensor rotate(const Kernels& kernels, const at::Tensor& qkv, const Rotation& rotation) {
  const at::Tensor angles =
      at::stack({rotation.query_cos, rotation.query_sin, rotation.key_cos, rotation.key_sin})
          .to(at::kFloat)
          .contiguous();
  const std::string name = fmt::format(
      "rotate {} {}", rotation.interleaved ? "neighbours" : "halves", padded(qkv.size(4), 32));
  const auto apply_rotary = [&kernels, name, angles](const at::Tensor& x, double sign) {
    at::Tensor y = x.new_empty(x.sizes());
    kernels.launch(name, x.size(0) * x.size(1),
                   {{"x", x},
                    {"y", y},
                    {"angles", angles},
                    {"angle_rows", angles.size(1) * angles.size(2)},
                    {"heads", x.size(3)},
                    {"width", x.size(4)},
                    {"pairs", angles.size(3)},
                    {"sign", sign}});
    return y;
  };
  return with_gradient(
      apply_rotary(qkv.detach().contiguous(), 1), {qkv},
      [apply_rotary](const at::Tensor& dy) { return Tensors{apply_rotary(dy, -1)}; });
}

bool can_normalise(const at::Tensor& x) {
  return x.scalar_type() == at::kFloat && is_aligned(x.size(-1)) && x.size(-1) <= 4096;
}

at::Tensor normalise(const Kernels& kernels, const at::Tensor& x, const Weights& weights,
                     double epsilon, bool centred) {
  const std::int64_t width = x.size(-1);
  const std::int64_t rows = x.numel() / width;
  const Arguments shared = {{"x", x.detach().contiguous()},
                            {"gain", weights.weight},
                            {"bias", weights.bias},
                            {"rows", rows},
                            {"width", width},
                            {"epsilon", epsilon},
                            {"centred", flag(centred)},
                            {"biased", flag(weights.bias.defined())}};
  const std::string size = std::to_string(padded(width, 128));
  const at::Tensor y = x.new_empty(x.sizes(), at::kBFloat16);
  Arguments forward = shared;
  forward["y"] = y;
  kernels.launch("normalise " + size, divide_up(rows, kernels.constant("normalise " + size, "R")),
                 forward);
  return with_gradient(y, {x, weights.weight}, [=, &kernels](const at::Tensor& dy) {
    // Enough programs to fill a card, and few enough that their partial sums cost little.
    const std::string name = "normalise_backward " + size;
    const std::int64_t programs =
        std::min<std::int64_t>(divide_up(rows, kernels.constant(name, "R")), 1056);
    const at::Tensor dx = dy.new_empty(dy.sizes(), at::kFloat);
    const at::Tensor parts = dx.new_empty({programs, 2, width});
    Arguments backward = shared;
    backward.insert({{"dy", dy}, {"dx", dx}, {"sums", parts}});
    kernels.launch(name, programs, backward);
    const at::Tensor sums = parts.sum(0);
    gradient_buffer(weights.weight).add_(sums[0]);
    if (weights.bias.defined()) {
      gradient_buffer(weights.bias).add_(sums[1]);
    }
    return Tensors{dx, {}};
  });
}

bool can_drop(const at::Tensor& x) {
  return is_aligned(x.size(-1)) && x.size(-2) * x.size(-1) < (1 << 30);
}

at::Tensor drop(const Kernels& kernels, const DropoutMasks& masks, const at::Tensor& x,
                const at::Tensor& residual) {
  const at::Tensor keys = masks[0].threshold > 0 ? key_halves(masks, x.device()) : at::Tensor();
  const auto apply = [&kernels, mask = masks[0], keys](
                         const at::Tensor& from, const at::Tensor& added, at::ScalarType type) {
    const auto name_of = [](at::ScalarType of) { return of == at::kFloat ? "fp32" : "bf16"; };
    const std::string name = fmt::format("drop {} {}", name_of(from.scalar_type()), name_of(type));
    const std::int64_t matrix = from.size(-2) * from.size(-1);
    at::Tensor to = from.new_empty(from.sizes(), type);
    kernels.launch(name, from.numel() / matrix * divide_up(matrix, kernels.constant(name, "N")),
                   {{"x", from},
                    {"residual", added},
                    {"y", to},
                    {"keys", keys},
                    {"rows", from.size(-2)},
                    {"width", from.size(-1)},
                    {"threshold", std::int64_t{mask.threshold}},
                    {"gain", double{mask.gain}}});
    return to;
  };
  const at::ScalarType type = x.scalar_type();
  const at::Tensor y = residual.defined() ? apply(x.contiguous(), residual.contiguous(), at::kFloat)
                                          : apply(x.contiguous(), {}, type);
  return with_gradient(y, {x, residual},
                       [=](const at::Tensor& dy) { return Tensors{apply(dy, {}, type), dy}; });
}

void cross_entropy(const Kernels& kernels, const at::Tensor& logits, std::int64_t words,
                   const at::Tensor& targets, const at::Tensor& losses,
                   const at::Tensor& d_logits) {
  kernels.launch(words > 8192 ? "cross_entropy wide" : "cross_entropy narrow", logits.size(0),
                 {{"logits", logits},
                  {"targets", targets},
                  {"losses", losses},
                  {"d_logits", d_logits},
                  {"columns", logits.size(1)},
                  {"words", words},
                  {"backward", flag(d_logits.defined())}});
}

}  // namespace posweep::gpu
