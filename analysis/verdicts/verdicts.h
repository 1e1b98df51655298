#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "analysis/verdicts/gap.h"
#include "analysis/verdicts/seeds_needed.h"

namespace posweep::analysis {

enum class Verdict : std::uint8_t { holds, reverses, fades, emerges, tie, undecided };
inline constexpr std::array kVerdicts = {Verdict::holds,   Verdict::reverses, Verdict::fades,
                                         Verdict::emerges, Verdict::tie,      Verdict::undecided};

const char* verdict_name(Verdict verdict);

/// The two grid points of a comparison, which differ along one axis.
struct LevelPair {
  Axis axis = Axis::size;
  GridPoint from;
  GridPoint to;

  bool operator==(const LevelPair&) const = default;
};

/// A pair's gap at one level of a comparison. The p-values are adjusted for the other pairs.
struct End {
  Gap gap;
  /// The same gap, with the noise that pool_noise() gives it. NaN if it cannot be tested.
  Estimate pooled;
  double typical_std_dev = kUnknown;  // of all pairs' gaps at this level
  double p_clear = kUnknown;
  double p_within = kUnknown;

  bool within() const { return p_within <= kAlpha; }
  bool clear() const { return p_clear <= kAlpha && !within(); }
};

struct PairVerdict {
  std::size_t a = 0;
  std::size_t b = 0;
  End from;
  End to;
  Verdict verdict = Verdict::undecided;
  /// The p-value of the verdict that the gaps suggest, adjusted for the other pairs.
  double p_verdict = kUnknown;
  // explain() sets the remaining fields.
  Estimate change;
  std::string reason;  // why it is undecided, or what would confirm a reversal
  SeedRange seeds_needed;
  bool confirmed = false;  // a reversal that has survived its challenge
};

/// Gives a verdict for every pair of encodings that `options` asks for, in a fixed order. Two
/// encodings that meet at neither level are no pair.
std::vector<PairVerdict> decide(const Results& results, const LevelPair& level_pair,
                                const ReportOptions& options);

/// What a sweep should train next. A cell is a grid point and an encoding.
struct NextRuns {
  using Cells = std::set<std::pair<GridPoint, std::size_t>>;

  Cells contested;  // both ends of each pair that may reverse
  /// Those that lack evidence for a reversal, or for any verdict. A cell is left out if its rival
  /// can get no more seeds to pair with.
  Cells to_confirm;
  Cells to_decide;
};

/// For results that have `seeds` seeds so far.
NextRuns next_runs(const Results& results, const LevelPair& level_pair,
                   const ReportOptions& options, std::size_t seeds);

void explain(std::vector<PairVerdict>& pairs, const Results& results, const LevelPair& level_pair,
             const ReportOptions& options);

int count_of(const std::vector<PairVerdict>& pairs, Verdict verdict);

}  // namespace posweep::analysis
