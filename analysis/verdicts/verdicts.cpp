#include "analysis/verdicts/verdicts.h"

#include <algorithm>

#include "analysis/statistics/corrections.h"

namespace posweep::analysis {
namespace {

std::vector<PairVerdict> measure(const Results& results, const Span& span,
                                 const ReportOptions& options) {
  std::vector<PairVerdict> pairs;
  const auto& names = results.encodings();
  for (std::size_t a = 0; a < names.size(); ++a) {
    for (std::size_t b = 0; b < names.size(); ++b) {
      if (options.baseline_only ? a != b && names[b] == options.baseline : a < b) {
        pairs.push_back({.a = a,
                         .b = b,
                         .from = {measure_gap(results, span.from, a, b)},
                         .to = {measure_gap(results, span.to, a, b)}});
      }
    }
  }
  return pairs;
}

bool protocols_change(const PairVerdict& pair) {
  return !std::isnan(pair.from.gap.estimate.value) && !std::isnan(pair.to.gap.estimate.value) &&
         pair.from.gap.protocol != pair.to.gap.protocol;
}

Verdict verdict_of(const PairVerdict& pair) {
  const auto& [from, to] = std::tie(pair.from, pair.to);
  if (protocols_change(pair)) {
    return Verdict::undecided;
  }
  if (from.clear() && to.clear()) {
    const bool same = (from.gap.estimate.value < 0) == (to.gap.estimate.value < 0);
    return same ? Verdict::holds : Verdict::reverses;
  }
  if (from.clear() && to.within()) {
    return Verdict::fades;
  }
  if (from.within() && to.clear()) {
    return Verdict::emerges;
  }
  return from.within() && to.within() ? Verdict::tie : Verdict::undecided;
}

/// Clear gaps are corrected at each end. Claims to lie within the margin are always corrected
/// family-wise, over both ends: under Benjamini and Hochberg's rule, true ties among some pairs
/// would let through a gap that sits at the margin.
void test(std::vector<PairVerdict>& pairs, const ReportOptions& options) {
  std::vector<double> within;
  for (const auto end : {&PairVerdict::from, &PairVerdict::to}) {
    std::vector<double> clear;
    for (const PairVerdict& pair : pairs) {
      const Gap& gap = (pair.*end).gap;
      const Estimate tested = gap.obstacle == Obstacle::none ? gap.estimate : Estimate();
      clear.push_back(tested.p_nonzero());
      within.push_back(tested.p_within(options.margin));
    }
    clear = adjusted(clear, options.correction);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      (pairs[i].*end).p_clear = clear[i];
    }
  }
  within = adjusted(within, Correction::holm);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    pairs[i].from.p_within = within[i];
    pairs[i].to.p_within = within[pairs.size() + i];
    pairs[i].verdict = verdict_of(pairs[i]);
  }
}

bool is_open(const End& end) { return !end.clear() && !end.within(); }

std::string reason_for(const PairVerdict& pair, const Results& results, const Span& span) {
  static constexpr std::array kReasons = {"the gap is neither clear nor within the margin",
                                          "there is only one seed",
                                          "the two encodings share no finished seed",
                                          "an encoding has no finished run",
                                          "the evaluation protocols differ",
                                          "a run diverged"};
  const Obstacle gravest = std::max(pair.from.gap.obstacle, pair.to.gap.obstacle);
  if (gravest < Obstacle::protocols && protocols_change(pair)) {
    return "the evaluation protocols of the two ends differ";
  }
  const auto at_fault = [&](const End& end) { return end.gap.obstacle == gravest && is_open(end); };
  const Place& place = at_fault(pair.from) ? span.from : span.to;
  return std::string(kReasons.at(static_cast<std::size_t>(gravest))) + " at " +
         (at_fault(pair.from) && at_fault(pair.to) ? "both ends"
                                                   : results.describe(place, span.axis));
}

SeedRange seeds_to_settle(const PairVerdict& pair, SeedPlanner& planner) {
  if (std::max(pair.from.gap.obstacle, pair.to.gap.obstacle) >= Obstacle::no_run ||
      protocols_change(pair)) {
    return {};
  }
  SeedRange range;
  bool bounded = true;
  for (const auto& [end, other] : {std::pair(&pair.from, &pair.to), {&pair.to, &pair.from}}) {
    if (is_open(*end)) {
      const SeedRange needed = planner.needed(end->gap, other->gap);
      range = {std::max(range.low, needed.low), std::max(range.high, needed.high)};
      bounded = bounded && needed.high > 0;
    }
  }
  return {range.low, bounded ? range.high : 0};
}

}  // namespace

const char* verdict_name(Verdict verdict) {
  static constexpr std::array kNames = {"holds",   "reverses", "fades",
                                        "emerges", "tie",      "undecided"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::vector<PairVerdict> decide(const Results& results, const Span& span,
                                const ReportOptions& options) {
  std::vector<PairVerdict> pairs = measure(results, span, options);
  test(pairs, options);
  return pairs;
}

std::vector<PairVerdict> decide_indicatively(const Results& results, const Span& span,
                                             const Place& replicated,
                                             const ReportOptions& options) {
  std::vector<PairVerdict> pairs = measure(results, span, options);
  for (PairVerdict& pair : pairs) {
    const Gap noise = measure_gap(results, replicated, pair.a, pair.b);
    Gap& gap = pair.to.gap;
    if (gap.obstacle == Obstacle::one_seed && noise.obstacle == Obstacle::none) {
      gap.obstacle = Obstacle::none;
      gap.estimate = {gap.estimate.value, kAssumedNoise * noise.spread, noise.estimate.degrees};
    }
  }
  test(pairs, options);
  return pairs;
}

void explain(std::vector<PairVerdict>& pairs, const Results& results, const Span& span,
             const ReportOptions& options) {
  SeedPlanner planner(options.margin, pairs.size());
  for (PairVerdict& pair : pairs) {
    pair.change = measure_change(results, span.from, span.to, pair.a, pair.b);
    if (pair.verdict == Verdict::undecided) {
      pair.reason = reason_for(pair, results, span);
      pair.seeds_needed = seeds_to_settle(pair, planner);
    }
  }
}

int count_of(const std::vector<PairVerdict>& pairs, Verdict verdict) {
  return static_cast<int>(std::ranges::count(pairs, verdict, &PairVerdict::verdict));
}

}  // namespace posweep::analysis
