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
  std::string reason;  // where undecided
  SeedRange seeds_needed;
};

/// Gives a verdict for every pair of encodings that `options` asks for, in a fixed order. Two
/// encodings that meet at neither level are no pair.
std::vector<PairVerdict> decide(const Results& results, const LevelPair& level_pair,
                                const ReportOptions& options);

/// The cells, as grid point and encoding, that need more than `seeds` seeds. They belong to an
/// undecided pair, at a level where the evidence is lacking. A cell is left out if its rival can
/// get no more seeds to pair with.
std::set<std::pair<GridPoint, std::size_t>> cells_to_extend(const Results& results,
                                                            const LevelPair& level_pair,
                                                            const ReportOptions& options,
                                                            std::size_t seeds);

void explain(std::vector<PairVerdict>& pairs, const Results& results, const LevelPair& level_pair,
             const ReportOptions& options);

int count_of(const std::vector<PairVerdict>& pairs, Verdict verdict);

}  // namespace posweep::analysis
