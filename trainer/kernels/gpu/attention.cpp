// Launches the kernels of attention.py, whose Problem gives the shapes.

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numbers>

#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/gpu/operations.h"

namespace posweep::gpu {
namespace {

constexpr std::int64_t kTile = 128;

at::Tensor summed_gates(const AttentionOptions& options) {
  at::Tensor sum;
  for (const BlockHook& hook : options.hooks) {
    if (hook.gate_sums.defined()) {
      sum = sum.defined() ? sum + hook.gate_sums : hook.gate_sums;
    }
  }
  return sum;
}

/// [H, diagonals, M, M] to [H, (diagonals + 1) M], where row r and column c of tile d go to
/// (d + 1) M + r - c.
at::Tensor sum_by_distance(const at::Tensor& tiles) {
  const std::int64_t size = tiles.size(3);
  // Rows of 2M values read as rows of 2M - 1 each start one place further right.
  const at::Tensor sheared = at::constant_pad_nd(tiles.flip(3), {0, size})
                                 .flatten(2)
                                 .narrow(2, 0, size * (2 * size - 1))
                                 .unflatten(2, {size, -1});
  const Tensors halves = at::constant_pad_nd(sheared.sum(2), {1, 0}).chunk(2, 2);
  return (at::constant_pad_nd(halves[0], {0, 0, 0, 1}) +
          at::constant_pad_nd(halves[1], {0, 0, 1, 0}))
      .flatten(1);
}

class Problem {
 public:
  Problem(const Kernels& kernels, const at::Tensor& qkv, const at::Tensor& gate_sums,
          const AttentionOptions& options)
      : kernels_(&kernels),
        qkv_(qkv.detach().contiguous()),
        length_(qkv.size(1)),
        padded_(round_up(length_, kTile)),
        first_distance_(options.first_distance(length_)),
        out_(qkv_.new_empty({qkv.size(0), length_, qkv.size(3) * qkv.size(4)})) {
    const bool biased = options.bias.defined();
    const bool gated = gate_sums.defined();
    // Rare mixtures share one kernel that has every term, and get zeros for those that they lack.
    const bool all = options.dropout.rate > 0 || (biased && gated);
    const char* terms = biased ? "table" : (gated ? "gates" : "plain");
    variant_ = fmt::format(" {} {}", all ? "all" : terms,
                           std::max(std::bit_ceil(static_cast<std::size_t>(qkv.size(4))), 32UL));
    const DropoutMasks masks = options.dropout.masks(qkv.size(0), qkv.size(3));
    arguments_ = {{"qkv", qkv_},
                  {"out", out_},
                  {"log_sums", per_query()},
                  {"table", biased || all ? padded_table(options.bias) : at::Tensor()},
                  {"gate_sums", at::Tensor()},
                  {"gate_offsets", at::Tensor()},
                  {"keys", all ? key_halves(masks, qkv.device()) : at::Tensor()},
                  {"threshold", std::int64_t{masks[0].threshold}},
                  {"gain", double{masks[0].gain}},
                  {"scale", options.scale},
                  {"length", length_},
                  {"padded", padded_},
                  {"heads", qkv.size(3)},
                  {"width", qkv.size(4)},
                  {"causal", std::int64_t{options.causal ? 1 : 0}}};
    if (gated || all) {
      set_gates(gate_sums);
    }
  }

  at::Tensor forward() const {
    launch("attend", arguments_);
    return out_.detach();
  }

  /// The gradients of qkv, the bias and the gates' sums.
  Tensors backward(const at::Tensor& d_out, bool bias_learns, bool gated) const {
    const at::Tensor d_qkv = qkv_.new_empty(qkv_.sizes());
    const at::Tensor d_gate_sums = per_query();
    Arguments arguments = arguments_;
    arguments.insert(
        {{"d_out", d_out}, {"d_qkv", d_qkv}, {"means", per_query()}, {"d_gate_sums", d_gate_sums}});
    launch("query_gradient", arguments);
    launch("key_gradient", arguments);
    return {d_qkv, bias_learns ? table_gradient(arguments) : at::Tensor(),
            gated ? d_gate_sums.narrow(2, 0, length_) : at::Tensor()};
  }

 private:
  std::int64_t heads() const { return qkv_.size(3); }

  at::Tensor per_query() const {
    return qkv_.new_empty({qkv_.size(0), heads(), padded_}, at::kFloat);
  }

  at::Tensor padded_table(const at::Tensor& bias) const {
    return bias.defined() ? at::constant_pad_nd(bias.detach() * std::numbers::log2e,
                                                {padded_ + first_distance_, padded_ - length_})
                                .to(at::kFloat)
                                .contiguous()
                          : qkv_.new_zeros({heads(), 2 * padded_}, at::kFloat);
  }

  void set_gates(const at::Tensor& given) {
    const at::Tensor sums = qkv_.new_zeros({qkv_.size(0), heads(), padded_}, at::kDouble);
    if (given.defined()) {
      sums.narrow(2, 0, length_).add_(given.detach(), std::numbers::log2e);
    }
    const at::Tensor tiles = sums.view({-1, kTile});
    arguments_["gate_sums"] = sums;
    arguments_["gate_offsets"] = (tiles - tiles.narrow(1, 0, 1)).to(at::kFloat);
  }

  void launch(const std::string& function, const Arguments& arguments) const {
    const std::int64_t tiles = padded_ / kernels_->constant(function + variant_, "M");
    kernels_->launch(function + variant_, qkv_.size(0) * heads() * tiles, arguments);
  }

  at::Tensor table_gradient(Arguments arguments) const {
    const std::string name = "table_gradient" + variant_;
    const std::int64_t size = kernels_->constant(name, "M");
    const std::int64_t above =
        std::get<std::int64_t>(arguments["causal"]) == 1 ? 0 : (padded_ / size) - 1;
    const at::Tensor tiles =
        qkv_.new_empty({qkv_.size(0), heads(), (padded_ / size) + above, size, size}, at::kFloat);
    arguments["d_tiles"] = tiles;
    kernels_->launch(name, tiles.numel() / (size * size), arguments);
    return sum_by_distance(tiles.sum(0))
        .narrow(1, ((above + 1) * size) + first_distance_, length_ - first_distance_);
  }

  const Kernels* kernels_;
  at::Tensor qkv_;
  std::int64_t length_;
  std::int64_t padded_;
  std::int64_t first_distance_;
  at::Tensor out_;
  std::string variant_;
  Arguments arguments_;
};

}  // namespace

bool can_attend(const at::Tensor& qkv, const AttentionOptions& options) {
  // Offsets within a sequence have 32 bits.
  const std::int64_t span = round_up(qkv.size(1), kTile) * 3 * qkv.size(3) * qkv.size(4);
  return qkv.scalar_type() == at::kBFloat16 && is_aligned(qkv.size(4)) && qkv.size(4) <= 128 &&
         span < (std::int64_t{1} << 31) &&
         std::ranges::all_of(
             options.hooks,
             [](const BlockHook& hook) {
               return hook.gate_sums.defined() || !hook.encoding->works_on_blocks();
             });
}

at::Tensor attend(const Kernels& kernels, const at::Tensor& qkv, const AttentionOptions& options) {
  const at::Tensor gate_sums = summed_gates(options);
  const Problem problem(kernels, qkv, gate_sums, options);
  return with_gradient(
      problem.forward(), {qkv, options.bias, gate_sums},
      [problem, bias_learns = options.bias.defined() && options.bias.requires_grad(),
       gated = gate_sums.defined()](const at::Tensor& d_out) {
        return problem.backward(d_out, bias_learns, gated);
      });
}

}  // namespace posweep::gpu
