// Launches the kernels of attention.py, whose Problem gives the shapes.

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>

#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/gpu/kernels.h"

namespace posweep::gpu {
namespace {

constexpr std::int64_t kTile = 128;
constexpr std::array kVariants = {"plain", "table", "gates", "all"};

at::Tensor summed_decays(const AttentionProblem& problem) {
  at::Tensor sum;
  for (const ScoreTerm& term : problem.terms) {
    const at::Tensor& more = std::get<KeyDecay>(term).sums;
    sum = sum.defined() ? sum + more : more;
  }
  return sum;
}

/// [H, diagonals, M, M] to [H, (diagonals + 1) M], where row r and column c of tile d go to
/// (d + 1) M + r - c.
at::Tensor sum_by_distance(const at::Tensor& tiles) {
  const std::int64_t size = tiles.size(3);
  // Rows of 2M values read as rows of 2M - 1 each start one column further right.
  const at::Tensor sheared = at::constant_pad_nd(tiles.flip(3), {0, size})
                                 .flatten(2)
                                 .narrow(2, 0, size * (2 * size - 1))
                                 .unflatten(2, {size, -1});
  const Tensors halves = at::constant_pad_nd(sheared.sum(2), {1, 0}).chunk(2, 2);
  return (at::constant_pad_nd(halves[0], {0, 0, 0, 1}) +
          at::constant_pad_nd(halves[1], {0, 0, 1, 0}))
      .flatten(1);
}

class Call {
 public:
  Call(const Launcher& launcher, const AttentionProblem& problem, const at::Tensor& gate_sums)
      : launcher_(&launcher),
        qkv_(problem.qkv.detach().contiguous()),
        length_(qkv_.size(1)),
        padded_(round_up(length_, kTile)),
        first_distance_(problem.first_distance()),
        sinks_(problem.sinks.defined() ? problem.sinks.detach() : problem.sinks),
        out_(qkv_.new_empty({qkv_.size(0), length_, heads() * qkv_.size(4)})) {
    const bool biased = problem.bias.defined();
    const bool gated = gate_sums.defined() || sinks_.defined();  // see sink_gradient
    // Rare mixtures share one kernel that has every term, and get zeros for those that they lack.
    const bool dropped = problem.dropout.rate > 0;
    const bool all = dropped || (biased && gated);
    variant_ = fmt::format(" {} {}", kVariants.at(all ? 3 : (biased ? 1 : 0) + (gated ? 2 : 0)),
                           std::max(std::bit_ceil(static_cast<std::size_t>(qkv_.size(4))), 32UL));
    arguments_ = {{"qkv", qkv_},
                  {"out", out_},
                  {"log_sums", per_query()},
                  {"table", biased || all ? padded_table(problem.bias) : at::Tensor()},
                  {"gate_sums", at::Tensor()},
                  {"gate_offsets", at::Tensor()},
                  {"keys", all && !dropped ? qkv_.new_zeros({qkv_.size(0) * heads(), 2}, at::kLong)
                                           : problem.dropout.keys},
                  {"spans", problem.spans.defined() ? problem.spans.transpose(0, 1)
                                                          .expand({qkv_.size(0), -1, -1})
                                                          .clone(at::MemoryFormat::Contiguous)
                                                    : at::Tensor()},
                  {"spanned", std::int64_t{problem.spans.defined() ? 1 : 0}},
                  {"reach", problem.window > 0 ? problem.window : length_},
                  {"sinks", sinks_},
                  {"has_sinks", std::int64_t{sinks_.defined() ? 1 : 0}},
                  {"threshold", std::int64_t{problem.dropout.threshold()}},
                  {"rescale", double{problem.dropout.gain()}},
                  {"scale", problem.scale},
                  {"length", length_},
                  {"padded", padded_},
                  {"heads", heads()},
                  {"width", qkv_.size(4)},
                  {"causal", std::int64_t{problem.causal ? 1 : 0}}};
    if (gated || all) {
      set_gates(gate_sums);
    }
  }

  at::Tensor forward() const {
    launch("attend", arguments_);
    return out_.detach();
  }

  /// The gradients of qkv, the bias, the gates' sums and the sinks.
  Tensors backward(const at::Tensor& d_out, bool bias_learns, bool gated) const {
    const at::Tensor d_qkv = qkv_.new_empty(qkv_.sizes());
    const at::Tensor d_gate_sums = per_query();
    Arguments arguments = arguments_;
    arguments.insert(
        {{"d_out", d_out}, {"d_qkv", d_qkv}, {"means", per_query()}, {"d_gate_sums", d_gate_sums}});
    launch("query_gradient", arguments);
    const at::Tensor d_sinks = sinks_.defined() ? sink_gradient(arguments) : at::Tensor();
    launch("key_gradient", arguments);
    return {d_qkv, bias_learns ? table_gradient(arguments) : at::Tensor(),
            gated ? d_gate_sums.narrow(2, 0, length_) : at::Tensor(), d_sinks};
  }

 private:
  std::int64_t heads() const { return qkv_.size(3); }

  at::Tensor per_query() const {
    return qkv_.new_empty({qkv_.size(0), heads(), padded_}, at::kFloat);
  }

  /// The bias as float32 [H, 2 x padded_], with distance 0 at index padded_, in base-2 units.
  at::Tensor padded_table(const at::Tensor& bias) const {
    return bias.defined() ? at::constant_pad_nd(bias.detach() * std::numbers::log2e,
                                                {padded_ + first_distance_, padded_ - length_})
                                .to(at::kFloat)
                                .contiguous()
                          : qkv_.new_zeros({heads(), 2 * padded_}, at::kFloat);
  }

  /// Passes the decay's running sums in base-2 units: in float64, and as float32 offsets from each
  /// tile's first sum.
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
    const std::int64_t tiles = padded_ / launcher_->constant(function + variant_, "M");
    launcher_->launch(function + variant_, qkv_.size(0) * heads() * tiles, arguments);
  }

  /// The sinks' gradient [H]. A score's gradient is p (d_out . value - mean), and a sink's value is
  /// 0, which leaves -p mean. `means` inherits the rounding error of `out`, which would add up over
  /// all queries. The gated kernel sums each query's score gradients in `d_gate_sums`, and that sum
  /// is the exact mean - (1 - p) `means`, so the exact mean is recovered from it.
  at::Tensor sink_gradient(const Arguments& arguments) const {
    const auto given = [&](const char* name) { return std::get<at::Tensor>(arguments.at(name)); };
    const at::Tensor weights =
        (sinks_.unsqueeze(1) * std::numbers::log2e - given("log_sums")).exp2();
    return -(weights * (given("d_gate_sums") + (1 - weights) * given("means"))).sum(2).sum(0);
  }

  at::Tensor table_gradient(Arguments arguments) const {
    const std::string name = "table_gradient" + variant_;
    const std::int64_t size = launcher_->constant(name, "M");
    const std::int64_t above =
        std::get<std::int64_t>(arguments["causal"]) == 1 ? 0 : (padded_ / size) - 1;
    const at::Tensor tiles =
        qkv_.new_empty({qkv_.size(0), heads(), (padded_ / size) + above, size, size}, at::kFloat);
    arguments["d_tiles"] = tiles;
    launcher_->launch(name, tiles.numel() / (size * size), arguments);
    return sum_by_distance(tiles.sum(0))
        .narrow(1, ((above + 1) * size) + first_distance_, length_ - first_distance_);
  }

  const Launcher* launcher_;
  at::Tensor qkv_;
  std::int64_t length_;
  std::int64_t padded_;
  std::int64_t first_distance_;
  at::Tensor sinks_;
  at::Tensor out_;
  std::string variant_;
  Arguments arguments_;
};

}  // namespace

AttentionKernel TritonKernels::choose_attention(const AttentionProblem& problem) const {
  const at::Tensor& qkv = problem.qkv;
  const bool plain = !problem.bias.defined() && problem.terms.empty() &&
                     problem.dropout.rate == 0 && !problem.has_spans_or_sinks();
  const bool only_decays = std::ranges::all_of(
      problem.terms, [](const ScoreTerm& term) { return std::holds_alternative<KeyDecay>(term); });
  // Offsets within a sequence have 32 bits.
  const std::int64_t span = round_up(qkv.size(1), kTile) * 3 * qkv.size(3) * qkv.size(4);
  const bool fits = qkv.scalar_type() == narrow_type() && is_aligned(qkv.size(4)) &&
                    qkv.size(4) <= 128 && span < (std::int64_t{1} << 31);
  return !plain && only_decays && fits && trusts(AttentionKernel::triton, problem)
             ? AttentionKernel::triton
             : LibraryKernels::choose_attention(problem);
}

at::Tensor TritonKernels::attend(const AttentionProblem& given) const {
  AttentionProblem problem = given;
  try_to_rotate(problem);
  if (choose_attention(problem) != AttentionKernel::triton) {
    return LibraryKernels::attend(problem);
  }
  if (problem.rotation) {
    problem.qkv = at::stack(problem.unpacked(), 1).permute({0, 3, 1, 2, 4});
  }
  const at::Tensor gate_sums = summed_decays(problem);
  const Call call(launcher_, problem, gate_sums);
  return with_gradient(call.forward(), {problem.qkv, problem.bias, gate_sums, problem.sinks},
                       [call, bias_learns = problem.bias.defined() && problem.bias.requires_grad(),
                        gated = gate_sums.defined()](const at::Tensor& d_out) {
                         return call.backward(d_out, bias_learns, gated);
                       });
}

}  // namespace posweep::gpu
