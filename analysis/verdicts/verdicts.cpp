#include "analysis/verdicts/verdicts.h"

#include <algorithm>

#include "analysis/statistics/corrections.h"
#include "analysis/statistics/reversals.h"

namespace posweep::analysis {
namespace {

std::vector<PairVerdict> measure(const Results& results, const LevelPair& level_pair,
                                 const ReportOptions& options) {
  std::vector<PairVerdict> pairs;
  const auto& names = results.encodings();
  for (std::size_t a = 0; a < names.size(); ++a) {
    for (std::size_t b = 0; b < names.size(); ++b) {
      const auto meet = [&](const GridPoint& grid_point) {
        return !results.cell(grid_point, a).empty() && !results.cell(grid_point, b).empty();
      };
      const bool wanted = options.baseline_only ? a != b && names[b] == options.baseline : a < b;
      if (wanted && (meet(level_pair.from) || meet(level_pair.to))) {
        pairs.push_back({.a = a,
                         .b = b,
                         .from = {gap_to_test(results, level_pair.from, a, b, options)},
                         .to = {gap_to_test(results, level_pair.to, a, b, options)}});
      }
    }
  }
  return pairs;
}

bool protocols_change(const PairVerdict& pair) {
  // Along the lengths, one window may be a longer one at one end and the training length at the
  // other.
  const auto extrapolates = [](const Gap& gap) {
    return gap.protocol.find(kLongContext) != std::string_view::npos;
  };
  return !std::isnan(pair.from.gap.estimate.value) && !std::isnan(pair.to.gap.estimate.value) &&
         pair.from.gap.protocol != pair.to.gap.protocol &&
         extrapolates(pair.from.gap) == extrapolates(pair.to.gap);
}

/// The one verdict that a pair's gaps allow, if they prove to be more than noise.
Verdict suggested(const PairVerdict& pair) {
  if (pair.to.within()) {
    return pair.from.within() ? Verdict::tie : Verdict::fades;
  }
  if (pair.from.within()) {
    return Verdict::emerges;
  }
  const Ends gaps{pair.from.gap.estimate, pair.to.gap.estimate};
  return gaps.changes_sign() ? Verdict::reverses : Verdict::holds;
}

/// The pair's two gaps, which are NaN if the pair cannot be tested.
Ends testable_gaps(const PairVerdict& pair) {
  const bool testable = std::max(pair.from.gap.obstacle, pair.to.gap.obstacle) == Obstacle::none &&
                        !protocols_change(pair);
  return testable ? Ends{pair.from.gap.estimate, pair.to.gap.estimate} : Ends();
}

/// The same gaps, with their degrees of freedom limited as family-wise tests need.
Ends cautious_gaps(const PairVerdict& pair) {
  Ends gaps = testable_gaps(pair);
  gaps.from.dof = std::min(gaps.from.dof, pair.from.gap.safe_dof);
  gaps.to.dof = std::min(gaps.to.dof, pair.to.gap.safe_dof);
  return gaps;
}

std::vector<double> p_reverses(const std::vector<PairVerdict>& pairs) {
  std::vector<Ends> gaps;
  std::ranges::transform(pairs, std::back_inserter(gaps), testable_gaps);
  if (any_may_tie(gaps)) {
    std::ranges::transform(pairs, gaps.begin(), cautious_gaps);
    return reversal_p_values(gaps);
  }
  std::vector<double> p_values;
  std::ranges::transform(gaps, std::back_inserter(p_values), &Ends::p_nonzero);
  return p_values;
}

/// Tests each gap at each level. Being clear is corrected over the pairs at that level. Being
/// within the margin is always corrected family-wise, over both levels: under Benjamini and
/// Hochberg's rule, true ties among some pairs would let through a gap that sits right at the
/// margin.
void test_ends(std::vector<PairVerdict>& pairs, const ReportOptions& options) {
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
  }
}

/// The p-value of `holds` before any correction. It is 1 if the gaps suggest another verdict.
double p_holds(const PairVerdict& pair) {
  const Ends gaps{pair.from.gap.estimate, pair.to.gap.estimate};
  // The test is one-sided, since noise would also have to match the sign at the other level.
  return suggested(pair) == Verdict::holds && pair.from.clear() && pair.to.clear()
             ? gaps.p_nonzero() / 2
             : 1;
}

/// The same for `fades` and `emerges`. The gap must also change, since one that stays just inside
/// the margin is often shown to be within it at only one level. Gaps that share seeds vary
/// together, so treating them as independent errs on the safe side.
double p_fades_or_emerges(const PairVerdict& pair, const Ends& gaps) {
  const bool fades = pair.from.clear() && pair.to.within();
  const bool emerges = pair.from.within() && pair.to.clear();
  return fades || emerges ? std::max((fades ? gaps.from : gaps.to).p_nonzero(),
                                     difference(gaps.to, gaps.from).p_nonzero())
                          : 1;
}

/// Each kind of verdict gets a correction of its own. With only the corrections at each level, many
/// gaps that are real at one level would let through false verdicts of any kind. A single
/// `reverses`, `fades` or `emerges` changes the headline, so their family-wise error rate is
/// controlled. For `holds`, the false discovery rate is.
void test(std::vector<PairVerdict>& pairs, const ReportOptions& options) {
  test_ends(pairs, options);
  std::vector<double> holds;
  std::vector<double> changes;
  for (const PairVerdict& pair : pairs) {
    const Ends gaps = cautious_gaps(pair);
    const bool testable = !std::isnan(gaps.from.std_error);
    holds.push_back(testable ? p_holds(pair) : kUnknown);
    changes.push_back(testable ? p_fades_or_emerges(pair, gaps) : kUnknown);
  }
  holds = adjusted(holds, Correction::fdr);
  changes = adjusted(changes, Correction::holm);
  const std::vector<double> reversals = p_reverses(pairs);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    PairVerdict& pair = pairs[i];
    const Verdict verdict = suggested(pair);
    if (std::isnan(holds[i])) {
      continue;
    }
    if (verdict == Verdict::tie) {
      pair.p_verdict = std::max(pair.from.p_within, pair.to.p_within);
    } else if (verdict == Verdict::fades || verdict == Verdict::emerges) {
      pair.p_verdict = changes[i];
    } else if (options.correction == Correction::holm) {
      pair.p_verdict = std::max(pair.from.p_clear, pair.to.p_clear);
    } else {
      pair.p_verdict = verdict == Verdict::holds ? holds[i] : reversals[i];
    }
    pair.verdict = pair.p_verdict <= kAlpha ? verdict : Verdict::undecided;
  }
}

bool is_open(const End& end) { return !end.clear() && !end.within(); }

std::string reason_for(const PairVerdict& pair, const Results& results,
                       const LevelPair& level_pair) {
  const Obstacle gravest = std::max(pair.from.gap.obstacle, pair.to.gap.obstacle);
  if (gravest < Obstacle::protocols && protocols_change(pair)) {
    return "the evaluation protocols of the two ends differ";
  }
  if (!is_open(pair.from) && !is_open(pair.to)) {
    return std::string("the gaps suggest that it ") + verdict_name(suggested(pair)) +
           ", but noise could explain that";
  }
  const auto lacks_measure = [&](const GridPoint& grid_point) {
    return count_of(results.cell(grid_point, pair.a), Outcome::unmeasured) +
               count_of(results.cell(grid_point, pair.b), Outcome::unmeasured) >
           0;
  };
  if (gravest == Obstacle::no_run &&
      (lacks_measure(level_pair.from) || lacks_measure(level_pair.to))) {
    return "an encoding has no " + results.measure().name();
  }
  const auto at_fault = [&](const End& end) { return end.gap.obstacle == gravest && is_open(end); };
  const GridPoint& grid_point = at_fault(pair.from) ? level_pair.from : level_pair.to;
  return std::string(obstacle_text(gravest)) + " at " +
         (at_fault(pair.from) && at_fault(pair.to) ? "both ends"
                                                   : results.describe(grid_point, level_pair.axis));
}

SeedRange seeds_to_settle(const PairVerdict& pair, SeedPlanner& planner) {
  if (std::max(pair.from.gap.obstacle, pair.to.gap.obstacle) >= Obstacle::saturated ||
      protocols_change(pair)) {
    return {};
  }
  SeedRange range;
  bool bounded = true;
  for (const auto& [end, other] : {std::pair(&pair.from, &pair.to), {&pair.to, &pair.from}}) {
    if (is_open(*end) || (!is_open(*other) && !end->within())) {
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

std::vector<PairVerdict> decide(const Results& results, const LevelPair& level_pair,
                                const ReportOptions& options) {
  std::vector<PairVerdict> pairs = measure(results, level_pair, options);
  test(pairs, options);
  return pairs;
}

std::set<std::pair<GridPoint, std::size_t>> cells_to_extend(const Results& results,
                                                            const LevelPair& level_pair,
                                                            const ReportOptions& options,
                                                            std::size_t seeds) {
  const std::vector<PairVerdict> pairs = decide(results, level_pair, options);
  std::set<std::pair<GridPoint, std::size_t>> open;
  for (const PairVerdict& pair : pairs) {
    if (pair.verdict != Verdict::undecided || std::isnan(testable_gaps(pair).from.std_error)) {
      continue;
    }
    for (const auto& [end, grid_point] :
         {std::pair(&pair.from, level_pair.from), {&pair.to, level_pair.to}}) {
      // A level that gets no more seeds must pass any later correction, so Bonferroni's is used.
      const bool settled = end->within() || end->gap.estimate.p_nonzero() <=
                                                kAlpha / static_cast<double>(pairs.size());
      const Cell& a = results.cell(grid_point, pair.a);
      const Cell& b = results.cell(grid_point, pair.b);
      const auto can_pair_more = [&](const Cell& cell) {
        return cell.size() > seeds || (cell.size() == seeds && !cell[0]->interims.empty());
      };
      if ((!settled || (!is_open(pair.from) && !is_open(pair.to))) && can_pair_more(a) &&
          can_pair_more(b)) {
        open.insert({{grid_point, pair.a}, {grid_point, pair.b}});
      }
    }
  }
  return open;
}

void explain(std::vector<PairVerdict>& pairs, const Results& results, const LevelPair& level_pair,
             const ReportOptions& options) {
  SeedPlanner planner(options.margin, pairs.size());
  for (PairVerdict& pair : pairs) {
    pair.change = measure_change(results, level_pair.from, level_pair.to, pair.a, pair.b);
    if (pair.verdict == Verdict::undecided) {
      pair.reason = reason_for(pair, results, level_pair);
      pair.seeds_needed = seeds_to_settle(pair, planner);
    }
  }
}

int count_of(const std::vector<PairVerdict>& pairs, Verdict verdict) {
  return static_cast<int>(std::ranges::count(pairs, verdict, &PairVerdict::verdict));
}

}  // namespace posweep::analysis
