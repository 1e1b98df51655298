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

/// Two places that differ along one axis.
struct Span {
  Axis axis = Axis::size;
  Place from;
  Place to;

  bool operator==(const Span&) const = default;
};

/// A pair's gap at one end of a span. The p-values are adjusted for the other pairs.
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
  /// Of the verdict that its gaps suggest, adjusted for the other pairs.
  double p_verdict = kUnknown;
  // Only after explain():
  Estimate change;
  std::string reason;  // where undecided
  SeedRange seeds_needed;
};

/// Every pair of encodings that `options` asks for, in a fixed order.
std::vector<PairVerdict> decide(const Results& results, const Span& span,
                                const ReportOptions& options);

/// The same, where a gap at `span.to` that has one seed is assumed to have kAssumedNoise times the
/// noise of the noisiest pair at `replicated`: which encodings are noisy may change with size.
inline constexpr double kAssumedNoise = 2;
std::vector<PairVerdict> decide_indicatively(const Results& results, const Span& span,
                                             const Place& replicated, const ReportOptions& options);

/// The cells, by place and encoding, that need more than these `seeds`: those at an open end of an
/// undecided pair, unless the rival has stopped.
std::set<std::pair<Place, std::size_t>> cells_to_extend(const Results& results, const Span& span,
                                                        const ReportOptions& options,
                                                        std::size_t seeds);

void explain(std::vector<PairVerdict>& pairs, const Results& results, const Span& span,
             const ReportOptions& options);

int count_of(const std::vector<PairVerdict>& pairs, Verdict verdict);

}  // namespace posweep::analysis
