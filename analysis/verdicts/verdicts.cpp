#include "analysis/verdicts/verdicts.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/verdicts/noise.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// Below kAlpha, which leaves room for the pooled test being approximate.
constexpr double kFamilyAlpha = 0.04;
/// Fewer seeds miss a rival's second state too often, so a sweep that can add them does.
constexpr int kSeedsToConfirm = 8;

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
  return pair.from.gap.estimate.value * pair.to.gap.estimate.value < 0 ? Verdict::reverses
                                                                       : Verdict::holds;
}

bool is_testable(const PairVerdict& pair) {
  return !std::isnan(pair.from.pooled.std_error + pair.to.pooled.std_error) &&
         !protocols_change(pair);
}

/// A claim must pass two t-tests. One has the pair's own noise, and is exact whatever the other
/// pairs do. The other has pooled noise, and is corrected for `open` pairs.
double p_of_both(double own, double pooled, std::size_t open) {
  const double corrected = pooled * static_cast<double>(open) * kAlpha / kFamilyAlpha;
  return std::isnan(corrected) ? kUnknown : std::max(own, std::min(1.0, corrected));
}

double p_clear(const End& end, std::size_t open) {
  return p_of_both(end.gap.estimate.p_nonzero(), end.pooled.p_nonzero(), open);
}

/// A verdict is false if any of its claims is, so its p-value is the largest of theirs.
void test(PairVerdict& pair, std::size_t open, double margin) {
  double p = 0;
  for (End* end : {&pair.from, &pair.to}) {
    end->p_clear = p_clear(*end, open);
    end->p_within =
        p_of_both(end->gap.estimate.p_within(margin), end->pooled.p_within(margin), open);
    p = std::max(p, end->within() ? end->p_within : end->p_clear);
  }
  if (!is_testable(pair)) {
    return;
  }
  // A gap that stays just inside the margin is often shown to be within it at only one level, so it
  // must also change. Gaps that share seeds vary together, so taking them as independent is safe.
  if (pair.from.within() != pair.to.within()) {
    p = std::max(p, p_of_both(difference(pair.to.gap.estimate, pair.from.gap.estimate).p_nonzero(),
                              difference(pair.to.pooled, pair.from.pooled).p_nonzero(), open));
  }
  pair.p_verdict = p;
  pair.verdict = p <= kAlpha ? suggested(pair) : Verdict::undecided;
}

/// Holm's step-down: a pair that is decided no longer counts against the others.
void test_all(std::vector<PairVerdict>& pairs, double margin) {
  std::vector<PairVerdict*> open;
  for (PairVerdict& pair : pairs) {
    if (!std::isnan(pair.from.pooled.std_error) || !std::isnan(pair.to.pooled.std_error)) {
      open.push_back(&pair);
    }
  }
  for (std::size_t decided = 1; decided > 0;) {
    for (PairVerdict* pair : open) {
      test(*pair, open.size(), margin);
    }
    decided = std::erase_if(
        open, [](const PairVerdict* pair) { return pair->verdict != Verdict::undecided; });
  }
}

/// Whether it is worth a challenge: both gaps stand a little out of their noise, and could matter.
bool may_reverse(const PairVerdict& pair, double margin) {
  const auto stands_out = [&](const End& end) {
    return std::abs(end.gap.estimate.value) >
           std::max(margin / 2, 1.5 * end.gap.estimate.std_error);
  };
  return pair.verdict == Verdict::reverses ||
         (is_testable(pair) && suggested(pair) == Verdict::reverses && stands_out(pair.from) &&
          stands_out(pair.to));
}

/// `cell` is either of the pair's at that end.
bool has_seeds_to_confirm(const End& end, const End& other, const Cell& cell) {
  const std::vector<int>& interims = cell[0]->interims;
  return (interims.empty() || end.gap.seeds >= std::min(kSeedsToConfirm, interims.back())) &&
         outlasts_odd_noise(end, other);
}

/// Empty if the reversal is confirmed. What the user fixed needs no challenge.
std::string way_to_confirm(const PairVerdict& pair, const Results& results,
                           const LevelPair& level_pair) {
  std::vector<std::string> steps;
  bool tuned_again = true;
  int seeds = 0;
  std::string where;
  for (const auto& [end, other, grid_point] :
       {std::tuple(&pair.from, &pair.to, level_pair.from), {&pair.to, &pair.from, level_pair.to}}) {
    for (const std::size_t encoding : {pair.a, pair.b}) {
      const Run& run = *results.cell(grid_point, encoding)[0];
      tuned_again =
          tuned_again && (run.challenged || run.search.find(": auto") == std::string::npos);
    }
    if (!has_seeds_to_confirm(*end, *other, results.cell(grid_point, pair.a))) {
      seeds = std::max({seeds, kSeedsToConfirm, end->gap.seeds * 3 / 2});
      where = where.empty() ? results.describe(grid_point, level_pair.axis) : "both ends";
    }
  }
  if (seeds > 0) {
    steps.push_back(fmt::format("{} or more seeds at {}", seeds, where));
  }
  if (!tuned_again) {
    steps.emplace_back("tuning both again");
  }
  return steps.empty() ? "" : "to confirm it takes " + join(steps, ", and ");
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
  pool_noise(pairs, level_pair.from != level_pair.to);
  test_all(pairs, options.margin);
  return pairs;
}

NextRuns next_runs(const Results& results, const LevelPair& level_pair,
                   const ReportOptions& options, std::size_t seeds) {
  const std::vector<PairVerdict> pairs = decide(results, level_pair, options);
  const auto can_pair_more = [&](const Cell& cell) {
    return cell.size() > seeds || (cell.size() == seeds && !cell[0]->interims.empty());
  };
  NextRuns next;
  for (const PairVerdict& pair : pairs) {
    const bool contested = may_reverse(pair, options.margin);
    // A win that the other end did not foretell may be the loser's carried values too.
    const bool upset =
        is_testable(pair) && suggested(pair) == Verdict::reverses &&
        std::min(pair.from.gap.estimate.p_nonzero(), pair.to.gap.estimate.p_nonzero()) <= kAlpha;
    const bool undecided = pair.verdict == Verdict::undecided && is_testable(pair);
    for (const auto& [end, other, grid_point] : {std::tuple(&pair.from, &pair.to, level_pair.from),
                                                 {&pair.to, &pair.from, level_pair.to}}) {
      const Cell& a = results.cell(grid_point, pair.a);
      const bool can_grow = can_pair_more(a) && can_pair_more(results.cell(grid_point, pair.b));
      // A level that gets no more seeds must pass any later correction, so the strictest is used.
      const bool settled = end->within() || p_clear(*end, pairs.size()) <= kAlpha;
      const bool lacks = undecided && (!settled || (!is_open(pair.from) && !is_open(pair.to)));
      for (const auto& [cells, wanted] :
           {std::pair(&next.contested, contested || upset),
            {&next.to_confirm,
             contested && can_grow && (lacks || !has_seeds_to_confirm(*end, *other, a))},
            {&next.to_decide, lacks && can_grow}}) {
        if (wanted) {
          cells->insert({{grid_point, pair.a}, {grid_point, pair.b}});
        }
      }
    }
  }
  return next;
}

void explain(std::vector<PairVerdict>& pairs, const Results& results, const LevelPair& level_pair,
             const ReportOptions& options) {
  SeedPlanner planner(options.margin, pairs.size());
  for (PairVerdict& pair : pairs) {
    pair.change = measure_change(results, level_pair.from, level_pair.to, pair.a, pair.b);
    if (pair.verdict == Verdict::undecided) {
      pair.reason = reason_for(pair, results, level_pair);
      pair.seeds_needed = seeds_to_settle(pair, planner);
    } else if (pair.verdict == Verdict::reverses) {
      pair.reason = way_to_confirm(pair, results, level_pair);
      pair.confirmed = pair.reason.empty();
    }
  }
}

int count_of(const std::vector<PairVerdict>& pairs, Verdict verdict) {
  return static_cast<int>(std::ranges::count(pairs, verdict, &PairVerdict::verdict));
}

}  // namespace posweep::analysis
