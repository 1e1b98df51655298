#pragma once

#include <algorithm>
#include <vector>

#include "encodings/encoding.h"

// What each ScoreTerm means, in ordinary operations on a block of queries. A kernel that takes a
// term must agree with these.

namespace posweep {

inline constexpr double kLeak = 0.01;  // of ScoreNetwork's ReLU

template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};

/// `scores` is [B, H, Q, K].
at::Tensor add_to_scores(const ScoreTerm& term, const at::Tensor& scores,
                         const AttentionBlock& block);

/// `output` [B, H, Q, D] is `probabilities` [B, H, Q, K] times the values.
at::Tensor add_to_output(const ScoreTerm& term, const at::Tensor& output,
                         const at::Tensor& probabilities, const AttentionBlock& block);

/// Attention weights [B, H, Q, K] from scores that are -inf where masked: the softmax, unless there
/// is a StickBreaking term. `sinks` [H] may be undefined.
at::Tensor weights_of(const std::vector<ScoreTerm>& terms, const at::Tensor& scores,
                      const at::Tensor& sinks, const AttentionBlock& block);

/// ScoreNetwork, for any `bias` that broadcasts to the scores.
at::Tensor correct_scores(const Perceptron& network, const at::Tensor& scores,
                          const at::Tensor& bias);

struct Reflected {
  at::Tensor products;  // [..., N, C], with the chunk's keys
  at::Tensor rows;      // [..., N, D], as they reach the keys before the chunk
};

/// Applies the Reflections of a chunk of C `keys` to `rows` [..., N, D], last token first. `later`
/// [N, C] marks the tokens that come after a row's own position; the row skips their reflections.
Reflected reflect(const at::Tensor& rows, const at::Tensor& later, const at::Tensor& keys,
                  const Reflections& chunk);

template <typename Term>
const Term* find_term(const std::vector<ScoreTerm>& terms) {
  const auto found = std::ranges::find_if(
      terms, [](const ScoreTerm& term) { return std::holds_alternative<Term>(term); });
  return found == terms.end() ? nullptr : &std::get<Term>(*found);
}

/// Pointers to every tensor in `terms` that may need a gradient. Some may be undefined.
std::vector<at::Tensor*> tensors_of(std::vector<ScoreTerm>& terms);

}  // namespace posweep
