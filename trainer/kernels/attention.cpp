#include "trainer/kernels/attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <array>

#include "trainer/kernels/attention_blocks.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/gpu/operations.h"
#include "trainer/kernels/tiled_attention.h"

namespace posweep {
namespace {

/// x is [B, H, T, D].
at::Tensor apply_rotary(const at::Tensor& x, const at::Tensor& cos_table,
                        const at::Tensor& sin_table, bool interleaved) {
  const at::Tensor exact = at_least_float32(x);
  const at::Tensor cos = cos_table.unsqueeze(1).to(exact.scalar_type());
  const at::Tensor sin = sin_table.unsqueeze(1).to(exact.scalar_type());
  const std::int64_t pairs = cos.size(3);
  const std::int64_t side = interleaved ? 4 : 3;  // the dimension that tells a pair's members apart
  const at::Tensor paired = exact.narrow(3, 0, 2 * pairs);
  const Tensors members =
      (interleaved ? paired.unflatten(3, {pairs, 2}) : paired.unflatten(3, {2, pairs}))
          .unbind(side);
  const at::Tensor rotated =
      at::stack({members[0] * cos - members[1] * sin, members[0] * sin + members[1] * cos}, side)
          .flatten(3)
          .to(x.scalar_type());
  return 2 * pairs == x.size(3) ? rotated : at::cat({rotated, x.slice(3, 2 * pairs)}, 3);
}

/// The kernel reads these as raw memory, and they come from encodings that anyone may write.
void check_shapes(const at::Tensor& qkv, const AttentionOptions& options) {
  const std::int64_t length = qkv.size(1);
  const std::vector<std::int64_t> table = {qkv.size(3), length - options.first_distance(length)};
  TORCH_CHECK(!options.bias.defined() || options.bias.sizes() == table,
              "a distance bias must be [heads, distances], but is ", options.bias.sizes());
  const std::vector<std::int64_t> per_query = {qkv.size(0), qkv.size(3), length};
  for (const BlockHook& hook : options.hooks) {
    TORCH_CHECK(!hook.gate_sums.defined() || hook.gate_sums.sizes() == per_query,
                "gate sums must be [batch, heads, length], but are ", hook.gate_sums.sizes());
  }
  if (const auto& given = options.rotation) {
    for (const at::Tensor& angles :
         {given->query_cos, given->query_sin, given->key_cos, given->key_sin}) {
      TORCH_CHECK(angles.dim() == 3 && angles.sizes() == given->query_cos.sizes() &&
                      (angles.size(0) == 1 || angles.size(0) == qkv.size(0)) &&
                      angles.size(1) == length && 2 * angles.size(2) <= qkv.size(4),
                  "a rotation's tables must be [1 or batch, length, pairs], but one is ",
                  angles.sizes());
      TORCH_CHECK(!angles.requires_grad(), "learned angles belong in Encoding::transform");
    }
  }
}

}  // namespace

QueriesAndKeys rotate(const QueriesAndKeys& given, const Rotation& rotation) {
  return {apply_rotary(given.queries, rotation.query_cos, rotation.query_sin, rotation.interleaved),
          apply_rotary(given.keys, rotation.key_cos, rotation.key_sin, rotation.interleaved)};
}

std::string_view name_of(AttentionKernel kernel) {
  constexpr std::array kNames = {"tiled", "cpu-flash", "own",   "cudnn",
                                 "flash", "efficient", "blocks"};
  return kNames.at(static_cast<std::size_t>(kernel));
}

AttentionKernel choose_attention(Compute compute, const at::Tensor& qkv,
                                 const AttentionOptions& options) {
  const bool plain = !options.bias.defined() && options.hooks.empty() && options.dropout.rate == 0;
  if (compute.own_kernels() != nullptr && gpu::can_attend(qkv, options) &&
      !(plain && compute.device.cudnn)) {
    return AttentionKernel::own;
  }
  if (!compute.fused || !options.hooks.empty()) {
    return AttentionKernel::blocks;
  }
  if (compute.uses_cpu_kernels(qkv)) {
    return AttentionKernel::tiled;
  }
  // PyTorch's kernels draw dropout masks of their own, and on a GPU load 16 bytes at a time.
  const std::int64_t width = qkv.size(4);
  if (options.dropout.rate > 0 || (!qkv.is_cpu() && width % 8 != 0)) {
    return AttentionKernel::blocks;
  }
  if (qkv.is_cpu()) {
    return AttentionKernel::cpu_flash;
  }
  if (options.bias.defined() || qkv.scalar_type() != at::kBFloat16 || width > 128) {
    return AttentionKernel::efficient;
  }
  // cuDNN takes one query for a step of decoding, which has no backward pass.
  return compute.device.cudnn && qkv.size(1) > 1 ? AttentionKernel::cudnn : AttentionKernel::flash;
}

at::Tensor attention(Compute compute, const at::Tensor& qkv, const AttentionOptions& options) {
  check_shapes(qkv, options);
  const AttentionKernel kernel = choose_attention(compute, qkv, options);
  if (kernel == AttentionKernel::tiled) {
    return tiled_attention(qkv, options);
  }
  const gpu::Kernels* own = compute.own_kernels();
  const bool rotated =
      own != nullptr && options.rotation && gpu::can_rotate(qkv, *options.rotation);
  const at::Tensor packed = rotated ? gpu::rotate(*own, qkv, *options.rotation) : qkv;
  if (kernel == AttentionKernel::own && (rotated || !options.rotation)) {
    return gpu::attend(*own, packed, options);
  }
  const Tensors parts = packed.unbind(2);
  const at::Tensor values = parts[2].transpose(1, 2);
  QueriesAndKeys both{parts[0].transpose(1, 2), parts[1].transpose(1, 2)};
  if (options.rotation && !rotated) {
    both = rotate(both, *options.rotation);
  }
  if (kernel == AttentionKernel::own) {
    return gpu::attend(
        *own, at::stack({both.queries.transpose(1, 2), both.keys.transpose(1, 2), parts[2]}, 2),
        options);
  }
  return attend_by_blocks(compute, kernel, both, values, options).transpose(1, 2).flatten(2);
}

}  // namespace posweep
