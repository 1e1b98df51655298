#pragma once

#include <optional>
#include <vector>

#include "analysis/verdicts/verdicts.h"

namespace posweep::analysis {

/// The order of the encodings at one place, as observed.
struct Ranking {
  /// Those with a finished run, by their gaps to the rest. Empty where protocols differ.
  std::vector<std::size_t> best_first;
  /// Over the seeds that all of them have; nothing unless there are two, and runs are paired.
  std::optional<bool> same_for_every_seed;
};

Ranking rank_encodings(const Results& results, const Place& place);

/// How far two orders agree, without regard to noise.
struct Agreement {
  int pairs = 0;  // that have a gap at both ends
  /// The share of pairs in the same order. A pair that is level at just one end counts half.
  double decision_accuracy = kUnknown;
  double kendall_tau = kUnknown;  // tau-b
};

/// From each pair's gap at the two ends.
Agreement agreement_of(const std::vector<std::pair<double, double>>& gaps);
/// Over all pairs, whichever of them are tested.
Agreement agreement_of(const Results& results, const Span& span);

}  // namespace posweep::analysis
