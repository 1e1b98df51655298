#include "trainer/kernels/attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <array>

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

}  // namespace

void AttentionProblem::check_shapes() const {
  const std::int64_t length = qkv.size(1);
  const std::vector<std::int64_t> table = {qkv.size(3), length - first_distance()};
  TORCH_CHECK(!bias.defined() || bias.sizes() == table,
              "a distance bias must be [heads, distances], but is ", bias.sizes());
  const std::vector<std::int64_t> per_query = {qkv.size(0), qkv.size(3), length};
  for (const ScoreTerm& term : terms) {
    if (const auto* decay = std::get_if<KeyDecay>(&term)) {
      TORCH_CHECK(decay->sums.sizes() == per_query,
                  "a decay's sums must be [batch, heads, length], but are ", decay->sums.sizes());
    }
  }
  if (const auto& given = rotation) {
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

Tensors AttentionProblem::unpacked() const {
  const Tensors parts = qkv.unbind(2);
  const at::Tensor values = parts[2].transpose(1, 2);
  QueriesAndKeys both{parts[0].transpose(1, 2), parts[1].transpose(1, 2)};
  both = rotation ? rotate(both, *rotation) : both;
  return {both.queries, both.keys, values};
}

QueriesAndKeys rotate(const QueriesAndKeys& given, const Rotation& rotation) {
  return {apply_rotary(given.queries, rotation.query_cos, rotation.query_sin, rotation.interleaved),
          apply_rotary(given.keys, rotation.key_cos, rotation.key_sin, rotation.interleaved)};
}

std::string_view name_of(AttentionKernel kernel) {
  constexpr std::array kNames = {"tiled", "strips", "cpu-flash", "own",
                                 "cudnn", "flash",  "efficient", "blocks"};
  return kNames.at(static_cast<std::size_t>(kernel));
}

}  // namespace posweep
