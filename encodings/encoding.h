#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "encodings/parameters.h"
#include "encodings/table.h"
#include "support/random.h"

namespace posweep {

/// The context passed to every hook. Below, B is the batch size, T the sequence length, W the model
/// width, H the number of heads and D the width of a head.
struct EncodingContext {
  std::int64_t layer = 0;  // from 0
  std::int64_t length = 0;
  std::int64_t train_length = 0;
  bool causal = true;
  bool training = false;
  /// The dataset's own position ids, int64 [streams, B, T]; undefined where it has none.
  at::Tensor position_ids;
  /// This key depends only on the seed and, in training, the step. For a draw per sequence, mix in
  /// its sample id, since rows may be split among ranks and threads in any way.
  RandomKey random;
  std::span<const std::int64_t> sample_ids;  // [B]
  at::Device device = at::kCPU;
  /// int64 [2, B, T]: where each token's document starts and ends. Undefined without document_mask.
  /// The ends tell the future, so a causal encoding must not use them, nor those of spans().
  at::Tensor documents;
  std::int64_t window = 0;  // this layer sees only shorter distances; 0 for all
  /// [B, T, W], from which the layer made its queries and keys. Only transform() gets it.
  at::Tensor input;

  /// 0, 1, ..., T - 1 in float64, so that angles stay exact whatever the training precision. They
  /// run on through documents, which suits an encoding that sees only their differences.
  at::Tensor positions() const;
  /// int64 [1 or B, T]: positions that restart at each document.
  at::Tensor document_positions() const;
  /// int64 [2, 1 or B, T]: for each query, the range [first, end) of keys that the sliding window
  /// and the document mask allow. The causal mask is applied separately.
  at::Tensor spans() const;
};

/// Rotates pairs of features: (x, y) becomes (x cos - y sin, x sin + y cos). The tables are
/// [1 or B, T, pairs] and get no gradient; features beyond the pairs pass through.
struct Rotation {
  at::Tensor query_cos;
  at::Tensor query_sin;
  at::Tensor key_cos;
  at::Tensor key_sin;
  bool interleaved = false;  // pair k is (2k, 2k + 1), else (k, k + pairs)
};

struct QueriesAndKeys {
  at::Tensor queries;  // [B, H, T, D]
  at::Tensor keys;
};

/// Q consecutive queries, and the K keys from position 0 on that any of them may see.
struct AttentionBlock {
  at::Tensor input;    // [B, T, W], from which the layer made its queries and keys
  at::Tensor queries;  // [B, H, Q, D]
  at::Tensor keys;     // [B, H, K, D]
  std::int64_t first_query = 0;
  at::Tensor distances;  // int64 [Q, K]: the query's position minus the key's
  double scale = 1;      // of the scores
};

// Score terms: what an encoding adds to attention, as tensors that it makes once per layer, so that
// a kernel can see what they mean. Below, i is a query's position and j a key's.

/// The score gains c[i] - c[j].
struct KeyDecay {
  at::Tensor sums;  // c, [B, H, T]; float64, since running sums grow with the length
};

/// The score gains u . k[j].
struct KeyBias {
  at::Tensor vectors;  // u, [H, D]
};

/// A vector r(i - j) for each distance.
struct RelativeVectors {
  at::Tensor vectors;  // [R, D], or by head [H, R, D]
  /// int64 [2T]: the row for each of relative_positions(context). If undefined, R is 2T.
  at::Tensor rows;
};

/// The score gains scale x (q[i] + offset) . r(i - j).
struct RelativeKeys {
  RelativeVectors keys;
  double scale = 1;
  at::Tensor offset;  // [H, D]; may be undefined
};

/// The score gains k[j] . r(i - j).
struct RelativeQueries {
  RelativeVectors queries;  // with rows
  /// All distances from `highest` up take the last row, and those from `lowest` down the first.
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

/// The output gains the sum over j of probability[i, j] r(i - j).
struct RelativeValues {
  RelativeVectors values;  // with rows
};

/// CoPE: key j has the position p = the sum of sigmoid(score[i, t]) for t = j to i, at most R - 1.
/// The score gains q[i] . table[p], interpolated between rows.
struct CountedKeys {
  at::Tensor table;  // [R, D]
};

/// output_weight x activation(hidden_weight x inputs + hidden_bias): a value for each head.
struct Perceptron {
  at::Tensor hidden_weight;  // [hidden, inputs]
  at::Tensor hidden_bias;    // [hidden]
  at::Tensor output_weight;  // [H, hidden]
};

/// The score gains network(by_distance[i - j] x by_query[i]), with ReLU.
struct DistanceNetwork {
  Perceptron network;
  at::Tensor by_distance;  // [2T], for relative_positions(context)
  at::Tensor by_query;     // [1 or B, T]
};

/// The score gains b + network(all heads' scores, all heads' b), with a leaky ReLU.
struct ScoreNetwork {
  Perceptron network;
  at::Tensor bias;  // b, [H, 2T], for relative_positions(context)
};

/// The product q[i] . k[j] becomes k[j]' H[j + 1] ... H[i] q[i], where H[t] = I - b[t] w[t] w[t]'.
struct Reflections {
  at::Tensor vectors;    // w, [B, H, T, D]
  at::Tensor strengths;  // b, [B, H, T]
};

/// In place of the softmax, key j gets sigmoid(score[i, j]) of the weight that later keys left.
struct StickBreaking {
  bool attend_current = false;
};

/// Whatever an encoding's adjust_scores() and adjust_output() do.
struct BlockHooks {
  const Encoding* encoding;
  EncodingContext context;
  at::Tensor input;  // AttentionBlock::input
};

using ScoreTerm =
    std::variant<KeyDecay, KeyBias, RelativeKeys, RelativeQueries, RelativeValues, CountedKeys,
                 DistanceNetwork, ScoreNetwork, Reflections, StickBreaking, BlockHooks>;

/// What the results of an encoding's hooks depend on. The less they vary, the more the model
/// reuses.
enum class VariesWith : std::uint8_t {
  /// As `tensors`, but rotation() and distance_bias() depend on length and layer alone, with no
  /// parameters. Training asks for them once per layer, so they may copy from the host.
  length,
  /// In every step the hooks issue the same operations with the same host values, and copy nothing
  /// from the host. So a GPU can record them once, and replay them as a CUDA graph.
  tensors,
  /// The results may depend on anything else, such as a draw from EncodingContext::random.
  anything,
};

/// What the memory plan and the choice of kernels must know before any tensor exists.
struct EncodingTraits {
  VariesWith varies_with = VariesWith::anything;
  bool transforms = false;       // it overrides transform()
  bool works_on_blocks = false;  // it overrides score_terms(), adjust_scores() or adjust_output()
};

/// A positional encoding: up to four kinds of hook, numbered below, written in differentiable ATen
/// operations. One object serves every layer, and keeps no state but its parameters.
class Encoding {
 public:
  virtual ~Encoding() = default;

  /// The model calls only the hooks that the traits declare, so describe_encoding() checks them.
  virtual EncodingTraits traits() const = 0;

  /// 1. New token embeddings, [B, T, W].
  virtual at::Tensor embed(const at::Tensor& tokens, const EncodingContext& /*context*/) const {
    return tokens;
  }

  /// 2. A change to queries and keys. A rotation runs inside the fused kernel; any other change
  /// is made by transform(), before the rotation. That may read `context.input`, gets gradients,
  /// and may widen both alike.
  virtual std::optional<Rotation> rotation(const EncodingContext& /*context*/) const { return {}; }
  virtual QueriesAndKeys transform(const QueriesAndKeys& given,
                                   const EncodingContext& /*context*/) const {
    return given;
  }

  /// 3. What to add to a scaled score, [H, N], for int64 `distances` [N] of query minus key. They
  /// are negative only where attention is not causal. Undefined for nothing.
  virtual at::Tensor distance_bias(const at::Tensor& /*distances*/,
                                   const EncodingContext& /*context*/) const {
    return {};
  }

  /// 4. Anything else: terms, which apply in order, from the layer's `input`
  /// [B, T, W] and the scores' `scale`. By default the one term is the two hooks below.
  virtual std::vector<ScoreTerm> score_terms(const at::Tensor& input, double /*scale*/,
                                             const EncodingContext& context) const {
    return {BlockHooks{this, context, input}};
  }
  /// The next two hooks run on one block of queries at a time, and again in the backward pass. The
  /// scores [B, H, Q, K] are scaled and biased but not yet masked.
  virtual at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& /*block*/,
                                   const EncodingContext& /*context*/) const {
    return scores;
  }
  /// `output` [B, H, Q, D] is `probabilities` [B, H, Q, K] times the values.
  virtual at::Tensor adjust_output(const at::Tensor& output, const at::Tensor& /*probabilities*/,
                                   const AttentionBlock& /*block*/,
                                   const EncodingContext& /*context*/) const {
    return output;
  }

  /// For weights that sum to less than 1: the value, [H, D], that takes the rest. Undefined for 0.
  virtual at::Tensor remainder(const EncodingContext& /*context*/) const { return {}; }
  /// A change to what the heads give, [B, T, W], before the output projection.
  virtual at::Tensor adjust_heads(const at::Tensor& heads,
                                  const EncodingContext& /*context*/) const {
    return heads;
  }

  /// Multiplies the model's own scale of the scores.
  virtual double score_factor() const { return 1; }
  /// Puts parameters back in their range after an optimizer step, in place and without gradients.
  virtual void constrain() const {}
  /// Longer windows are "not applicable", and never evaluated.
  virtual std::optional<std::int64_t> longest_input() const { return {}; }
  /// Set if the encoding reads EncodingContext::position_ids. A dataset that lacks them, or exceeds
  /// these limits, is rejected before training.
  virtual std::optional<PositionIdLimits> position_id_limits() const { return {}; }
  /// Options that act only on windows longer than those of training: see move_out_of_identity.
  virtual Config evaluation_identity() const { return {}; }
  /// A sliding attention window that overrides model.window in this layer.
  virtual std::optional<std::int64_t> window(std::int64_t /*layer*/) const { return {}; }
  /// Appends the encodings whose hooks 2 to 4 act in `layer`.
  virtual void list_for_layer(std::int64_t /*layer*/, std::vector<const Encoding*>& list) const {
    list.push_back(this);
  }
};

/// Refuses an encoding that is defined only under the causal mask, where the model has none.
void require_causal(const EncodingSetup& setup, const std::string& reason);

/// Takes options that cannot change the weights out of the run's id, and returns those that differ
/// from their defaults. Encoding::evaluation_identity must report them, so that an edit still
/// renews the evaluation.
Config move_out_of_identity(Options& options, const std::vector<std::string>& keys);

/// Throws a std::logic_error unless `encoding` announces exactly the hooks that it `overrides`.
void check_traits(const Encoding& encoding, const EncodingTraits& overrides,
                  const std::string& name);

/// Builds the encoding_types() entry for a class that is constructed from an EncodingSetup.
template <typename Type>
EncodingType describe_encoding(const std::string& name, std::string summary,
                               std::int64_t revision = 0) {
  // A pointer to a hook that Type merely inherits has the type of the base class's pointer.
  constexpr auto kDiffer = [](auto ours, auto base) {
    return !std::is_same_v<decltype(ours), decltype(base)>;
  };
  const EncodingTraits overrides{
      .transforms = kDiffer(&Type::transform, &Encoding::transform),
      .works_on_blocks = kDiffer(&Type::score_terms, &Encoding::score_terms) ||
                         kDiffer(&Type::adjust_scores, &Encoding::adjust_scores) ||
                         kDiffer(&Type::adjust_output, &Encoding::adjust_output)};
  const auto read = [name, overrides](const EncodingSetup& setup) {
    auto encoding = std::make_unique<Type>(setup);
    check_traits(*encoding, overrides, name);
    return encoding;
  };
  return {name, std::move(summary), read, revision};
}

}  // namespace posweep
