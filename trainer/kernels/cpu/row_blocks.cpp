// Converts an AttentionProblem into the kernel's operands, the Parts of simd/row_blocks.h. The
// conversion uses ATen operations of cost linear in the length, so autograd differentiates it.

#include "trainer/kernels/cpu/row_blocks.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/stack.h>

#include <set>

#include "encodings/score_terms.h"
#include "support/numbers.h"
#include "trainer/kernels/autograd.h"
#include "trainer/kernels/cpu/rotary.h"
#include "trainer/kernels/cpu/simd/row_blocks.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

using at::Tensor;
using enum cpu::Part;

template <typename... Terms>
bool is_one_of(const ScoreTerm& term) {
  return (std::holds_alternative<Terms>(term) || ...);
}

/// Makes the parts, each [B, H, rows, columns].
class Lowering {
 public:
  explicit Lowering(const AttentionProblem& problem)
      : problem_(problem), length_(problem.qkv.size(1)), width_(problem.qkv.size(4)) {
    // The kernel rotates by itself, unless a term needs the rotated vectors here.
    AttentionProblem given = problem;
    if (std::ranges::none_of(problem.terms,
                             is_one_of<KeyBias, RelativeKeys, RelativeQueries, Reflections>)) {
      rotation = std::exchange(given.rotation, {});
    }
    const Tensors qkv = given.unpacked();
    queries_ = qkv[0];
    keys_ = qkv[1];
    parts[kQueryRows] = queries_;
    parts[kKeyRows] = keys_;
    parts[kValueRows] = problem.value_width > 0 ? qkv[2].narrow(3, 0, problem.value_width) : qkv[2];
    if (problem.bias.defined()) {
      set(kBias, at::constant_pad_nd(problem.bias, {kMargin, kMargin}).unsqueeze(1));
    }
    if (problem.sinks.defined()) {
      set(kSink, problem.sinks.view({-1, 1, 1}));
    }
    for (const ScoreTerm& term : problem.terms) {
      std::visit([this](const auto& typed) { add(typed); }, term);
    }
    if (by_query_.defined() || by_key_.defined()) {
      set_as_two_floats(kByQuery, by_query_);
      set_as_two_floats(kByKey, by_key_);
    }
    for (Tensor& part : parts) {
      part = part.defined() && part.stride(3) != 1 ? part.contiguous() : part;
    }
  }

  Tensors parts = Tensors(kParts);
  std::optional<Rotation> rotation;
  cpu::Weighting weighting = cpu::Weighting::softmax;

 private:
  static constexpr std::int64_t kMargin = cpu::kDistanceMargin;

  /// Broadcasts `x` to [B, H, rows, columns]. This also checks the shapes from a user's encoding.
  void set(cpu::Part part, const Tensor& x, std::int64_t columns = -1, std::int64_t rows = -1) {
    parts[part] = x.to(at::kFloat).expand({queries_.size(0), queries_.size(1), rows, columns});
  }

  /// Stores x [B, H, T] as a float32 and its rounding error, [B, H, 2, T], to keep its precision.
  void set_as_two_floats(cpu::Part part, const Tensor& x) {
    const Tensor exact = x.defined() ? x : queries_.new_zeros({1, 1, length_});
    const Tensor high = exact.to(at::kFloat);
    set(part, at::stack({high, (exact - high).detach().to(at::kFloat)}, 2), length_);
  }

  static void accumulate(Tensor& sum, const Tensor& more) {
    sum = sum.defined() ? sum + more : more;
  }

  /// The index in relative_positions() of each entry of a table by ascending distance, which covers
  /// the distances below `reach` and both margins.
  Tensor indices(std::int64_t reach) const {
    return at::arange(length_ - 1 - problem_.first_distance() + kMargin,
                      length_ - 1 - reach - kMargin, -1)
        .clamp_(0, (2 * length_) - 1);
  }

  struct Table {
    Tensor near;  // [..., distances, D], less `far`
    Tensor far;   // [..., 1, D], which all distances from the reach on share; may be undefined
  };

  /// Splits a table of vectors by distance. Often all large distances share one vector, `far`. Its
  /// effect depends on the query alone or the key alone, so the kernel needs only the nearer
  /// vectors minus `far`. `falling` orders them by descending distance.
  Table table_of(const RelativeVectors& relative, bool falling) const {
    const Tensor rows = relative.rows.defined() ? relative.rows : at::arange(2 * length_);
    const auto row = rows.accessor<std::int64_t, 1>();
    std::int64_t shared = 1;
    while (shared < length_ - 1 && row[shared] == row[0]) {
      ++shared;
    }
    const Tensor order = indices(shared == 1 ? length_ : length_ - shared);
    const Tensor near =
        relative.vectors.index_select(-2, rows.index_select(0, falling ? order.flip(0) : order));
    if (shared == 1) {
      return {near};
    }
    const Tensor far = relative.vectors.narrow(-2, row[0], 1);
    return {near - far, far};
  }

  void add(const KeyDecay& term) {
    accumulate(by_query_, term.sums);
    accumulate(by_key_, term.sums);
  }

  void add(const KeyBias& term) {
    accumulate(by_key_, (keys_ * -term.vectors.unsqueeze(1)).sum(3));
  }

  void add(const RelativeKeys& term) {
    const Tensor second = term.offset.defined() ? queries_ + term.offset.unsqueeze(1) : queries_;
    const auto [near, far] = table_of(term.keys, /*falling=*/true);
    set(kSecondQueries, second, width_, length_);
    set(kKeyTable, near * term.scale, width_);
    if (far.defined()) {
      accumulate(by_query_, (second * (far * term.scale)).sum(3));
    }
  }

  void add(const RelativeQueries& term) {
    const auto [near, far] = table_of(term.queries, /*falling=*/false);
    set(kQueryTable, near, width_);
    if (far.defined()) {
      accumulate(by_key_, (keys_ * -far).sum(3));
    }
  }

  void add(const RelativeValues& term) {
    const auto [near, far] = table_of(term.values, /*falling=*/true);
    set(kValueTable, near, parts[kValueRows].size(3));
    if (far.defined()) {
      set(kValueRows, parts[kValueRows] + far, parts[kValueRows].size(3), length_);
    }
  }

  void add(const CountedKeys& term) { set(kCountTable, term.table / problem_.scale, width_); }

  void set_network(const Perceptron& network, std::int64_t inputs, const Tensor& by_distance) {
    set(kHiddenWeight, at::cat({network.hidden_weight, network.hidden_bias.unsqueeze(1)}, 1),
        inputs + 1);
    set(kOutputWeight, network.output_weight, network.hidden_weight.size(0), queries_.size(1));
    set(kNetworkTable, by_distance.index_select(-1, indices(length_)).unsqueeze(-2));
  }

  void add(const DistanceNetwork& term) {
    set_network(term.network, 1, term.by_distance);
    set(kNetworkFactors, term.by_query.unsqueeze(1).unsqueeze(1), length_);
  }

  void add(const ScoreNetwork& term) { set_network(term.network, 2 * queries_.size(1), term.bias); }

  /// Applies each chunk's reflections to its queries and, stacked below them, to an identity
  /// matrix. The identity's rows yield the transformed keys and the chunk's product of reflections.
  void add(const Reflections& term) {
    constexpr std::int64_t kChunk = cpu::kRowBlockQueries;
    const auto by_chunks = [&](const Tensor& x) {
      const std::int64_t missing = round_up(length_, kChunk) - length_;
      return (missing > 0 ? at::constant_pad_nd(x, {0, 0, 0, missing}) : x.contiguous())
          .unflatten(2, {-1, kChunk});
    };
    const Tensor queries = by_chunks(queries_);
    const Tensor units =
        at::eye(width_).expand({queries.size(0), queries.size(1), queries.size(2), -1, -1});
    const auto [products, rows] =
        reflect(at::cat({queries, units}, 3),
                at::arange(kChunk).gt(at::arange(kChunk + width_).unsqueeze(1)), by_chunks(keys_),
                {by_chunks(term.vectors), by_chunks(term.strengths.unsqueeze(3)).squeeze(4)});
    const Tensors scores = products.split_with_sizes({kChunk, width_}, 3);
    const Tensors carried = rows.split_with_sizes({kChunk, width_}, 3);
    parts[kQueryRows] = carried[0].flatten(2, 3).narrow(2, 0, length_);
    parts[kKeyRows] = scores[1].mT().flatten(2, 3).narrow(2, 0, length_);
    parts[kChunkScores] = (scores[0] * problem_.scale).flatten(2, 3);
    parts[kChunkProducts] = carried[1].mT().flatten(2, 3);
  }

  void add(const StickBreaking& term) {
    weighting = term.attend_current ? cpu::Weighting::sticks_with_current : cpu::Weighting::sticks;
  }

  static void add(const BlockHooks& /*term*/) { TORCH_CHECK(false, "no kernel takes hooks"); }

  const AttentionProblem& problem_;
  std::int64_t length_;
  std::int64_t width_;
  Tensor queries_;
  Tensor keys_;
  Tensor by_query_;  // [B, H, T]
  Tensor by_key_;
};

/// Runs either pass: the backward one if there are `gradients`.
class Call {
 public:
  Call(const AttentionProblem& problem, const Lowering& lowered)
      : task_{.scale = static_cast<float>(problem.scale),
              .causal = problem.causal,
              .weighting = lowered.weighting},
        dropout_(problem.dropout),
        rotary_(lowered.rotation) {
    if (problem.spans.defined()) {
      spans_ = problem.spans.expand({-1, problem.qkv.size(0), -1}).contiguous();
    }
  }

  void run(const Tensors& parts, const Tensors& gradients) const {
    const std::int64_t heads = parts[kQueryRows].size(1);
    const std::int64_t together = parts[kHiddenWeight].defined() ? heads : 1;
    in_parallel(parts[kQueryRows].size(0) * heads / together, [&](std::int64_t index) {
      const std::int64_t sample = index * together / heads;
      std::vector<cpu::RowBlockHead> given(together);
      for (std::int64_t offset = index * together; cpu::RowBlockHead& head : given) {
        head = {operands(parts, sample, offset % heads),
                operands(gradients, sample, offset % heads), dropout_.mask(offset)};
        ++offset;
      }
      cpu::RowBlockTask task = task_;
      task.heads = given;
      if (spans_.defined()) {
        task.span_starts = spans_.const_data_ptr<std::int64_t>() + (sample * spans_.stride(1));
        task.span_ends = task.span_starts + spans_.stride(0);
      }
      task.query_rotary = rotary_.of_queries(sample);
      task.key_rotary = rotary_.of_keys(sample);
      gradients.empty() ? cpu::attend_by_row_blocks(task)
                        : cpu::attend_by_row_blocks_backward(task);
    });
  }

 private:
  static std::array<cpu::Operand, kParts> operands(const Tensors& parts, std::int64_t sample,
                                                   std::int64_t head) {
    std::array<cpu::Operand, kParts> all;
    for (std::size_t part = 0; part < parts.size(); ++part) {
      if (const Tensor& x = parts[part]; x.defined()) {
        all.at(part) = {floats(x, (sample * x.stride(0)) + (head * x.stride(1))), x.stride(2),
                        x.size(2), x.size(3)};
      }
    }
    return all;
  }

  cpu::RowBlockTask task_;
  Dropout dropout_;
  Rotary rotary_;
  Tensor spans_;
};

}  // namespace

bool row_blocks_can_take(const std::vector<ScoreTerm>& terms) {
  std::set<std::size_t> seen;
  bool closed = false;  // true after a term that reads the scores so far
  for (const ScoreTerm& term : terms) {
    const bool again = !seen.insert(term.index()).second && !is_one_of<KeyDecay, KeyBias>(term);
    if (again || is_one_of<BlockHooks>(term) ||
        (closed && !is_one_of<RelativeValues, StickBreaking>(term))) {
      return false;
    }
    closed = closed || is_one_of<CountedKeys, ScoreNetwork>(term);
  }
  const auto has = [&](auto is_kind) { return std::ranges::any_of(terms, is_kind); };
  return !(has(is_one_of<DistanceNetwork>) && closed) &&
         !(has(is_one_of<Reflections>) && has(is_one_of<RelativeQueries, CountedKeys>));
}

Tensor attend_by_row_blocks(const AttentionProblem& problem) {
  const Lowering lowered(problem);
  const Call call(problem, lowered);
  const auto by_heads = [shape = problem.qkv.select(2, 0).sizes().vec(),
                         width = lowered.parts[kValueRows].size(3)](const Tensor& x) {
    return x.view(shape).narrow(3, 0, width).transpose(1, 2);
  };
  const Tensor output = problem.qkv.new_empty(
      {problem.qkv.size(0), problem.qkv.size(1), problem.qkv.size(3) * problem.qkv.size(4)});
  Tensors parts = lowered.parts;
  parts[kOutputRows] = by_heads(output);
  call.run(parts, {});
  return with_gradient(output.detach(), lowered.parts, [=](const Tensor& d_output) {
    Tensors gradients(kParts);
    for (std::size_t part = 0; part < parts.size(); ++part) {
      if (parts[part].defined() && parts[part].requires_grad()) {
        gradients[part] = d_output.new_empty(parts[part].sizes());
      }
    }
    gradients[kOutputRows] = by_heads(d_output);
    call.run(parts, gradients);
    return gradients;
  });
}

}  // namespace posweep
