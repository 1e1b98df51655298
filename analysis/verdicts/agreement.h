#pragma once

#include <optional>
#include <vector>

#include "analysis/verdicts/verdicts.h"

namespace posweep::analysis {

/// A smaller gap is none, since means of equal losses can differ by rounding.
inline constexpr double kLevel = 1e-12;

/// Each encoding's mean gap to all that have a finished run, signed so that lower is better. Gaps
/// are taken on shared seeds, so none gains from having finished only its luckiest seed. Its error
/// is at least the typical encoding's. All are NaN if their protocols differ.
std::vector<Estimate> relative_scores(const Results& results, const GridPoint& grid_point);

/// The observed order of the encodings at one grid point.
struct Ranking {
  /// The encodings that have a finished run, ordered by their relative scores. This is empty
  /// if their protocols differ.
  std::vector<std::size_t> best_first;
  /// Whether each seed alone gives this order. It is unset unless runs are paired and all encodings
  /// share two seeds.
  std::optional<bool> same_for_every_seed;
};

Ranking rank_encodings(const Results& results, const GridPoint& grid_point);

/// How far two orders agree, without regard to noise.
struct Agreement {
  int pairs = 0;  // The number of pairs that have a gap at both levels.
  /// The share of pairs in the same order at both levels. A gap of 0 at just one of them counts
  /// half.
  double decision_accuracy = kUnknown;
  double kendall_tau = kUnknown;  // tau-b
};

/// Takes each pair's gap at the first and at the last level.
Agreement agreement_of(const std::vector<std::pair<double, double>>& gaps);
/// Takes all pairs, including those that `report.pairs` does not test.
Agreement agreement_of(const Results& results, const LevelPair& level_pair);

}  // namespace posweep::analysis
