#include "trainer/kernels/cpu/simd/attention.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/kernels.h"
#include "trainer/kernels/cpu/rotary.h"
#include "trainer/kernels/cpu/row_blocks.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

at::Tensor dense_floats(const at::Tensor& x) {
  return x.defined() ? x.detach().to(at::kFloat).contiguous() : x;
}

/// The tensors of one call, kept for the backward pass. A head's index is sample * H + head.
class Heads {
 public:
  explicit Heads(const AttentionProblem& problem)
      : length_(problem.qkv.size(1)),
        heads_(problem.qkv.size(3)),
        width_(problem.qkv.size(4)),
        scale_(static_cast<float>(problem.scale)),
        causal_(problem.causal),
        dropout_(problem.dropout),
        qkv_(dense_floats(problem.qkv)),
        bias_(dense_floats(problem.bias)),
        output_(empty_floats({problem.qkv.size(0), length_, heads_ * width_})),
        log_sums_(empty_floats({count(), length_})),
        rotary_(problem.rotation) {}

  at::Tensor forward() const {
    in_parallel(count(), [&](std::int64_t index) { cpu::attend(head(index)); });
    return output_.detach();
  }

  Tensors backward(const at::Tensor& d_output, bool with_bias) const {
    const at::Tensor d_qkv = empty_floats(qkv_.sizes());
    const std::int64_t distances = with_bias ? bias_.size(1) : 0;
    const at::Tensor d_bias =
        with_bias ? empty_floats({qkv_.size(0), heads_, distances}) : at::Tensor();
    in_parallel(count(), [&](std::int64_t index) {
      cpu::attend_backward(head(index),
                           {floats(d_output, offset(index, 1)), floats(d_qkv, offset(index, 3)),
                            floats(d_bias, index * distances)});
    });
    return {d_qkv, with_bias ? d_bias.sum(0) : d_bias};
  }

 private:
  std::int64_t count() const { return qkv_.size(0) * heads_; }

  /// The offset of a head's first value in a tensor [B, T, parts, H, D].
  std::int64_t offset(std::int64_t index, std::int64_t parts) const {
    return ((index / heads_ * length_ * parts * heads_) + (index % heads_)) * width_;
  }

  cpu::Head head(std::int64_t index) const {
    const std::int64_t sample = index / heads_;
    return {.length = length_,
            .width = width_,
            .qkv = floats(qkv_, offset(index, 3)),
            .stride = heads_ * width_,
            .scale = scale_,
            .causal = causal_,
            .bias = bias_.defined() ? floats(bias_, index % heads_ * bias_.size(1)) : nullptr,
            .query_rotary = rotary_.of_queries(sample),
            .key_rotary = rotary_.of_keys(sample),
            .dropout = dropout_.mask(index),
            .output = floats(output_, offset(index, 1)),
            .log_sums = floats(log_sums_, index * length_)};
  }

  std::int64_t length_;
  std::int64_t heads_;
  std::int64_t width_;
  float scale_;
  bool causal_;
  Dropout dropout_;
  at::Tensor qkv_;
  at::Tensor bias_;
  at::Tensor output_;
  at::Tensor log_sums_;
  Rotary rotary_;
};

}  // namespace

AttentionKernel CpuKernels::choose_attention(const AttentionProblem& problem) const {
  if (problem.terms.empty() && !problem.has_spans_or_sinks() && problem.value_width == 0) {
    return AttentionKernel::tiled;
  }
  return row_blocks_can_take(problem.terms) ? AttentionKernel::row_block : AttentionKernel::chunked;
}

at::Tensor CpuKernels::attend(const AttentionProblem& problem) const {
  if (const AttentionKernel kernel = choose_attention(problem); kernel != AttentionKernel::tiled) {
    return kernel == AttentionKernel::row_block ? attend_by_row_blocks(problem)
                                                : Kernels::attend(problem);
  }
  const Heads heads(problem);
  const bool learned_bias = problem.bias.defined() && problem.bias.requires_grad();
  return with_gradient(heads.forward(), {problem.qkv, problem.bias},
                       [heads, learned_bias](const at::Tensor& d_output) {
                         return heads.backward(d_output, learned_bias);
                       });
}

}  // namespace posweep
