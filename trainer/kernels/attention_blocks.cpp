#include "trainer/kernels/attention_blocks.h"

#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/_scaled_dot_product_efficient_attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <limits>

#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/limits.h"

namespace posweep {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// One of PyTorch's fused kernels. `bias` [1, H, Q, K] may be undefined.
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

/// scale x a x b for [B, H, M, K] and [B, H, K, N], on a GPU's bf16 units, with float32 results.
at::Tensor bf16_product(const at::Tensor& a, const at::Tensor& b, double scale) {
  const auto rounded = [](const at::Tensor& x) {
    return x.detach().to(at::kBFloat16).flatten(0, 1);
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

/// What is added to the scores of a block, [1, H or 1, Q, K]: the bias, and -inf where masked.
/// `by_distance` [H or 1, 2T - 1] starts at distance 1 - T. Overlapping windows of it are the
/// rows, with their keys reversed; unlike a gather, their gradient is summed in a fixed order.
at::Tensor block_bias(const at::Tensor& by_distance, std::int64_t first_query, std::int64_t queries,
                      std::int64_t keys) {
  const std::int64_t zero = by_distance.size(1) / 2;
  return by_distance.narrow(1, zero + first_query - (keys - 1), queries + keys - 1)
      .unfold(1, keys, 1)
      .flip(2)
      .unsqueeze(0);
}

/// Attention a block of queries at a time, each recomputed in the backward pass. Its `inputs` are
/// queries, keys, values, the bias by distance, and each hook's input and gate sums.
class Blocks {
 public:
  Blocks(Compute compute, AttentionKernel kernel, AttentionOptions options,
         const at::Tensor& queries)
      : compute_(compute),
        kernel_(kernel),
        options_(std::move(options)),
        length_(queries.size(2)),
        size_(block_size(queries)) {}

  at::Tensor attend(const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) const {
    Tensors inputs = {queries, keys, values, table_by_distance(queries)};
    for (const BlockHook& hook : options_.hooks) {
      inputs.insert(inputs.end(), {hook.input, hook.gate_sums});
    }
    // A GPU's micro-batch is planned for one block of scores at a time, not for one per layer.
    const std::int64_t count = divide_up(length_, size_);
    if (count == 1 && (queries.is_cpu() || kernel_ != AttentionKernel::blocks)) {
      return one(inputs, 0);
    }
    // Both passes take the last and largest block first, so that each fits in the memory that the
    // one before has freed. Growing blocks would leave holes that add up to T x T scores.
    Tensors outputs(count);
    for (std::int64_t index = count - 1; index >= 0; --index) {
      const c10::NoGradGuard no_graph;
      outputs[index] = one(parts_of(inputs, index * size_), index * size_);
    }
    return with_gradient(at::cat(outputs, 2), inputs, [*this, inputs](const at::Tensor& gradient) {
      return backward(inputs, gradient);
    });
  }

 private:
  std::int64_t block_size(const at::Tensor& queries) const {
    if (options_.block_size > 0) {
      return options_.block_size;
    }
    if (!queries.is_cpu()) {
      return kernel_ == AttentionKernel::blocks ? kQueriesPerGpuBlock : kQueriesPerFusedBlock;
    }
    const std::int64_t scores_per_query = queries.size(0) * queries.size(1) * queries.size(2);
    return std::clamp<std::int64_t>(kScoresPerCpuBlock / scores_per_query / 16 * 16, 16,
                                    kQueriesPerFusedBlock);
  }

  /// The bias for distances 1 - T to T - 1, or undefined. A fused kernel takes the mask in it too.
  at::Tensor table_by_distance(const at::Tensor& queries) const {
    if (!options_.bias.defined()) {
      return {};
    }
    const at::Tensor table = options_.bias.to(at::promote_types(queries.scalar_type(), at::kFloat));
    return at::constant_pad_nd(table, {options_.causal ? length_ - 1 : 0, 0},
                               kernel_ == AttentionKernel::blocks ? 0 : kMasked);
  }

  /// Views of what the block from query `first` on reads, in the inputs or in their gradients.
  Tensors parts_of(Tensors whole, std::int64_t first) const {
    const std::int64_t end = std::min(first + size_, length_);
    for (const int index : {0, 1, 2}) {
      if (at::Tensor& x = whole[index]; x.defined()) {
        x = index == 0 ? x.slice(2, first, end) : x.slice(2, 0, options_.causal ? end : length_);
      }
    }
    return whole;
  }

  Tensors backward(const Tensors& inputs, const at::Tensor& gradient) const {
    Tensors sums;
    for (const at::Tensor& x : inputs) {
      sums.push_back(x.defined() && x.requires_grad()
                         ? at::zeros_like(x, at::promote_types(x.scalar_type(), at::kFloat))
                         : at::Tensor());
    }
    for (std::int64_t first = (length_ - 1) / size_ * size_; first >= 0; first -= size_) {
      Tensors parts;
      {
        const c10::AutoGradMode tracked(true);  // or the views would need no gradient
        parts = parts_of(inputs, first);
      }
      const Tensors found = gradients_of([&](const Tensors& leaves) { return one(leaves, first); },
                                         parts, gradient.slice(2, first, first + size_));
      const Tensors places = parts_of(sums, first);
      for (std::size_t i = 0; i < found.size(); ++i) {
        if (found[i].defined()) {
          places[i].add_(found[i]);
        }
      }
    }
    return sums;
  }

  at::Tensor one(const Tensors& parts, std::int64_t first) const {
    const std::int64_t queries = parts[0].size(2);
    const std::int64_t keys = parts[1].size(2);
    const at::Tensor bias =
        parts[3].defined() ? block_bias(parts[3], first, queries, keys) : parts[3];
    if (kernel_ != AttentionKernel::blocks) {
      return fused_attention(kernel_, parts[0], parts[1], parts[2], bias, false, options_.scale);
    }
    const auto counting = parts[0].options().dtype(at::kLong);
    AttentionBlock block{.queries = at_least_float32(parts[0]),
                         .keys = at_least_float32(parts[1]),
                         .first_query = first,
                         .distances = at::arange(first, first + queries, counting).unsqueeze(1) -
                                      at::arange(keys, counting),
                         .scale = options_.scale};
    const auto for_hooks = [&](const auto& call) {
      for (std::size_t index = 4; const BlockHook& hook : options_.hooks) {
        block.input = parts[index++];
        call(*hook.encoding, hook.context, parts[index++]);
      }
    };
    const bool bf16 = compute_.fused && compute_.bf16 && !parts[0].is_cpu();
    at::Tensor scores = bf16 ? bf16_product(parts[0], parts[1].mT(), block.scale)
                             : block.queries.mul(block.scale).matmul(block.keys.mT());
    scores = bias.defined() ? scores + bias : scores;
    for_hooks(
        [&](const Encoding& encoding, const EncodingContext& context, const at::Tensor& sums) {
          scores = sums.defined() ? add_gates(scores, sums, block)
                                  : encoding.adjust_scores(scores, block, context);
        });
    scores = options_.causal ? scores.masked_fill(block.distances.lt(0), kMasked) : scores;
    const at::Tensor probabilities = options_.dropout.apply(compute_, scores.softmax(3), first);
    at::Tensor output = bf16 ? bf16_product(probabilities, parts[2], 1)
                             : probabilities.matmul(at_least_float32(parts[2]));
    for_hooks(
        [&](const Encoding& encoding, const EncodingContext& context, const at::Tensor& sums) {
          output = sums.defined() ? output
                                  : encoding.adjust_output(output, probabilities, block, context);
        });
    return output;
  }

  Compute compute_;
  AttentionKernel kernel_;
  AttentionOptions options_;
  std::int64_t length_;
  std::int64_t size_;  // queries
};

}  // namespace

at::Tensor attend_by_blocks(Compute compute, AttentionKernel kernel, const QueriesAndKeys& both,
                            const at::Tensor& values, const AttentionOptions& options) {
  if (kernel != AttentionKernel::blocks && !options.bias.defined()) {
    return fused_attention(kernel, both.queries, both.keys, values, {}, options.causal,
                           options.scale);
  }
  return Blocks(compute, kernel, options, both.queries).attend(both.queries, both.keys, values);
}

}  // namespace posweep
