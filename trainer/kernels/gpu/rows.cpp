// Launches the kernels of rows.py.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/gpu/kernels.h"

namespace posweep::gpu {
namespace {

std::int64_t flag(bool value) { return value ? 1 : 0; }

/// The width that a kernel was compiled for: a power of two.
std::size_t padded(std::int64_t width, std::size_t least) {
  return std::max(std::bit_ceil(static_cast<std::size_t>(width)), least);
}

at::Tensor dense(const at::Tensor& x) { return x.defined() ? x.detach().contiguous() : x; }

Arguments plus(Arguments arguments, Arguments more) {
  arguments.merge(more);
  return arguments;
}

Arguments arguments_of(const Dropout& dropout) {
  return {{"keys", dropout.keys},
          {"threshold", std::int64_t{dropout.threshold()}},
          {"rescale", double{dropout.gain()}}};
}

/// dropout(x) in x's type or, with a float32 `residual` for a bf16 x, their sum.
at::Tensor drop_and_add(const Launcher& launcher, const at::Tensor& x, const Dropout& dropout,
                        const at::Tensor& residual) {
  const auto apply = [&launcher, dropout](const std::string& name, const at::Tensor& from,
                                          const at::Tensor& added, at::ScalarType type) {
    const std::int64_t matrix = from.size(-2) * from.size(-1);
    at::Tensor to = from.new_empty(from.sizes(), type);
    launcher.launch(name, from.numel() / matrix * divide_up(matrix, launcher.constant(name, "N")),
                    plus(arguments_of(dropout), {{"x", from},
                                                 {"residual", added},
                                                 {"y", to},
                                                 {"rows", from.size(-2)},
                                                 {"width", from.size(-1)}}));
    return to;
  };
  const at::ScalarType type = x.scalar_type();
  const bool added = residual.defined();
  const std::string alike = type == launcher.narrow_type() ? "drop bf16 bf16" : "drop fp32 fp32";
  return with_gradient(
      apply(added ? "drop bf16 fp32" : alike, dense(x), dense(residual), added ? at::kFloat : type),
      {x, residual}, [=](const at::Tensor& dy) {
        return Tensors{apply(added ? "drop fp32 bf16" : alike, dy, {}, type), dy};
      });
}

}  // namespace

void TritonKernels::try_to_rotate(AttentionProblem& problem) const {
  const at::Tensor& qkv = problem.qkv;
  if (!problem.rotation || qkv.scalar_type() != narrow_type() || !is_aligned(qkv.size(4)) ||
      qkv.size(4) > 128 || !is_aligned(problem.rotation->query_cos.size(2))) {
    return;
  }
  if (!trusts(KernelCase("rotation")
                  .with_size("width", qkv.size(4))
                  .with_size("pairs", problem.rotation->query_cos.size(2))
                  .with_size("heads", qkv.size(3))
                  .with("neighbours", problem.rotation->interleaved))) {
    return;
  }
  const Rotation rotation = *std::exchange(problem.rotation, {});
  // A table may be a view that starts where the kernel could not load it.
  const auto table = [](const at::Tensor& x) {
    return x.to(at::kFloat, false, /*copy=*/x.storage_offset() != 0).contiguous();
  };
  const Arguments shared = {{"query_cos", table(rotation.query_cos)},
                            {"query_sin", table(rotation.query_sin)},
                            {"key_cos", table(rotation.key_cos)},
                            {"key_sin", table(rotation.key_sin)},
                            {"angle_rows", rotation.query_cos.size(0) * qkv.size(1)},
                            {"heads", qkv.size(3)},
                            {"width", qkv.size(4)},
                            {"pairs", rotation.query_cos.size(2)}};
  const std::string name = fmt::format(
      "rotate {} {}", rotation.interleaved ? "neighbours" : "halves", padded(qkv.size(4), 32));
  const auto apply_rotary = [this, name, shared](const at::Tensor& x, double sign) {
    at::Tensor y = x.new_empty(x.sizes());
    launcher_.launch(name, x.size(0) * x.size(1),
                     plus(shared, {{"x", x}, {"y", y}, {"sign", sign}}));
    return y;
  };
  problem.qkv =
      with_gradient(apply_rotary(dense(qkv), 1), {qkv},
                    [apply_rotary](const at::Tensor& dy) { return Tensors{apply_rotary(dy, -1)}; });
}

at::Tensor TritonKernels::normalise_for_products(Residual& x, const NormWeights& norm) const {
  const std::int64_t width = x.sum.size(-1);
  if (!is_aligned(width) || width > 4096 || !trusts(KernelCase("norm").with_size("width", width))) {
    return Kernels::normalise_for_products(x, norm);
  }
  const std::int64_t rows = x.sum.numel() / width;
  const bool added = x.branch.defined();
  const at::Tensor total = added ? x.sum.new_empty(x.sum.sizes()) : dense(x.sum);
  const Arguments shared = plus(arguments_of(x.dropout), {{"total", total.detach()},
                                                          {"gain", norm.weight},
                                                          {"rows", rows},
                                                          {"length", total.size(-2)},
                                                          {"width", width},
                                                          {"epsilon", norm.epsilon},
                                                          {"centred", flag(norm.centred)},
                                                          {"added", flag(added)}});
  const std::string size = std::to_string(padded(width, 128));
  const std::int64_t tiles = divide_up(rows, launcher_.constant("normalise " + size, "R"));
  const at::Tensor y = total.new_empty(total.sizes(), narrow_type());
  launcher_.launch("normalise " + size, tiles,
                   plus(shared, {{"x", added ? dense(x.sum) : total},
                                 {"branch", dense(x.branch)},
                                 {"bias", norm.bias},
                                 {"biased", flag(norm.bias.defined())},
                                 {"y", y}}));
  // The residual stream is an output even if unchanged, so that the kernel adds its gradient too.
  const Tensors outputs =
      with_gradients({total, y}, {x.sum, x.branch, norm.weight}, [=, this](const Tensors& given) {
        const std::int64_t programs = std::min(tiles, offered().summing_programs());
        const at::Tensor dx = given[0].new_empty(given[0].sizes());
        const at::Tensor d_branch = added ? given[1].new_empty(dx.sizes()) : at::Tensor();
        const at::Tensor parts = dx.new_empty({programs, 2, width});
        launcher_.launch("normalise_backward " + size, programs,
                         plus(shared, {{"d_total", given[0]},
                                       {"dy", given[1]},
                                       {"dx", dx},
                                       {"d_branch", d_branch},
                                       {"sums", parts}}));
        const at::Tensor sums = parts.sum(0);
        gradient_buffer(norm.weight).add_(sums[0]);
        if (norm.bias.defined()) {
          gradient_buffer(norm.bias).add_(sums[1]);
        }
        return Tensors{dx, d_branch, {}};
      });
  x = {outputs[0]};
  return outputs[1];
}

at::Tensor TritonKernels::activated_linear(const at::Tensor& x, const Weights& weights,
                                           cpu::Activation activation, bool gated) const {
  const std::int64_t width = weights.weight.size(0) / (gated ? 2 : 1);
  if (!is_aligned(width) || !trusts(KernelCase("activation")
                                        .with_size("width", width)
                                        .with_size("kind", static_cast<std::int64_t>(activation))
                                        .with("gated", gated))) {
    return Kernels::activated_linear(x, weights, activation, gated);
  }
  const at::Tensor inner = linear(x, {weights.weight, {}});
  const std::int64_t rows = inner.numel() / inner.size(-1);
  const Arguments shared = {{"x", dense(inner)},
                            {"bias", weights.bias},
                            {"rows", rows},
                            {"width", width},
                            {"kind", static_cast<std::int64_t>(activation)},
                            {"biased", flag(weights.bias.defined())}};
  const std::string variant = gated ? " gated" : "";
  const std::int64_t down = divide_up(rows, launcher_.constant("activate", "R"));
  const std::int64_t across = divide_up(width, launcher_.constant("activate", "W"));
  std::vector<std::int64_t> shape = inner.sizes().vec();
  shape.back() = width;
  const at::Tensor y = inner.new_empty(shape);
  launcher_.launch("activate" + variant, down * across,
                   plus(shared, {{"y", y}, {"dx", at::Tensor()}, {"sums", at::Tensor()}}));
  return with_gradient(y, {inner}, [=, this, sizes = inner.sizes().vec()](const at::Tensor& dy) {
    const std::int64_t groups = std::min(down, divide_up(offered().summing_programs(), across));
    const at::Tensor dx = dy.new_empty(sizes);
    const at::Tensor parts = dy.new_empty({groups, sizes.back()}, at::kFloat);
    launcher_.launch("activate_backward" + variant, groups * across,
                     plus(shared, {{"y", dy}, {"dx", dx}, {"sums", parts}}));
    if (weights.bias.defined()) {
      gradient_buffer(weights.bias).add_(parts.sum(0));
    }
    return Tensors{dx};
  });
}

bool TritonKernels::can_drop(const at::Tensor& x) const {
  return is_aligned(x.size(-1)) && x.size(-2) * x.size(-1) < (1 << 30) &&
         trusts(KernelCase("dropout"));
}

at::Tensor TritonKernels::total(const Residual& x) const {
  return x.branch.defined() && can_drop(x.branch)
             ? drop_and_add(launcher_, x.branch, x.dropout, x.sum)
             : Kernels::total(x);
}

at::Tensor TritonKernels::apply_masks(const at::Tensor& x, const Dropout& dropout) const {
  return can_drop(x) ? drop_and_add(launcher_, x, dropout, {}) : Kernels::apply_masks(x, dropout);
}

void TritonKernels::softmax(at::Tensor logits, const Chunk& chunk, at::Tensor d_logits) const {
  if (!trusts(KernelCase("cross-entropy").with_size("vocabulary", chunk.vocabulary))) {
    Kernels::softmax(std::move(logits), chunk, std::move(d_logits));
    return;
  }
  launcher_.launch(chunk.vocabulary > 8192 ? "cross_entropy wide" : "cross_entropy narrow",
                   logits.size(0),
                   {{"logits", logits},
                    {"targets", chunk.targets},
                    {"losses", chunk.scores.losses},
                    {"d_logits", d_logits},
                    {"columns", logits.size(1)},
                    {"vocabulary", chunk.vocabulary},
                    {"backward", flag(d_logits.defined())}});
}

}  // namespace posweep::gpu
