#include "analysis/verdicts/comparisons.h"

#include <algorithm>
#include <ranges>

#include "support/numbers.h"

namespace posweep::analysis {
namespace {

std::optional<Span> span_on(const std::vector<Place>& line, Axis axis, const Results& results,
                            const Headline& wanted) {
  for (const Axis other : kAxes) {
    // A budget that follows the size is not an axis, so report.headline cannot choose its level.
    if (!wanted.at[other].empty() && results.levels(other).size() > 1 &&
        wanted.at[other] != results.level(line[0], other)) {
      return std::nullopt;
    }
  }
  const auto find = [&](const std::string& name, auto default_value) {
    const auto level = [&](const Place& place) { return results.level(place, axis); };
    return name.empty() ? default_value : std::ranges::find(line, name, level);
  };
  const auto from = find(wanted.from, line.begin());
  const auto to = find(wanted.to, line.end() - 1);
  if (from == line.end() || to == line.end() || from == to) {
    return std::nullopt;
  }
  return Span{axis, *from, *to};
}

/// The sort key for choosing the headline. The comparison with the highest last level wins, then
/// the widest, and then for each other axis the largest or first level.
std::vector<int> preference(const Span& span) {
  const auto level = [](const Place& place, Axis axis) { return static_cast<int>(place[axis]); };
  std::vector key = {level(span.to, span.axis), -level(span.from, span.axis)};
  for (const Axis axis : kColumnAxes) {
    key.push_back(level(span.to, axis) * (is_ordered(axis) ? 1 : -1));
  }
  return key;
}

int encodings_with_seeds(const Results& results, const Place& place, int seeds) {
  return static_cast<int>(std::ranges::count_if(
      std::views::iota(std::size_t{0}, results.encodings().size()), [&](std::size_t encoding) {
        return count_of(results.cell(place, encoding), Outcome::done) >= seeds;
      }));
}

/// If `end` has too few seeds to test a gap, this finds the last grid point before it that has
/// enough.
std::optional<Place> last_replicated(const Results& results, const std::vector<Place>& line,
                                     const Place& end) {
  std::optional<Place> found;
  for (const Place& place : line) {
    if (place[Axis::size] <= end[Axis::size] && encodings_with_seeds(results, place, 2) >= 2) {
      found = place;
    }
  }
  return found == end ? std::nullopt : found;
}

std::optional<Results> at_common_window(const Results& results, const Measurements& measurements) {
  const auto shortest = parse_integer(results.levels(Axis::seq_len)[0]);
  Measure common = results.measure();
  if (!shortest || results.levels(Axis::seq_len).size() < 2 || !common.is_loss() ||
      common.eval_len > 0) {
    return std::nullopt;
  }
  common.eval_len = *shortest;
  Results rescored = measurements.rescore(results, common);
  const bool any = std::ranges::any_of(rescored.runs(), [](const Run& run) {
    return run.place[Axis::seq_len] > 0 && run.outcome == Outcome::done;
  });
  return any ? std::optional(std::move(rescored)) : std::nullopt;
}

class Comparer {
 public:
  Comparer(const Results& results, const Measurements& measurements, const ReportOptions& options)
      : results_(results),
        options_(options),
        common_(at_common_window(results, measurements)),
        caveats_(results, measurements, options.margin) {}

  /// Adds a comparison. If its last size has too few seeds, it also adds one up to the last size
  /// that has enough.
  void add(const Span& span, const std::vector<Place>& line) {
    if (std::ranges::find(comparisons_, span, &Comparison::span) != comparisons_.end()) {
      return;
    }
    const auto replicated =
        span.axis == Axis::size ? last_replicated(results_, line, span.to) : std::nullopt;
    comparisons_.push_back(compare(span, replicated));
    if (replicated && span.from[Axis::size] < (*replicated)[Axis::size]) {
      add({span.axis, span.from, *replicated}, line);
    }
  }

  std::vector<Comparison> take() { return std::move(comparisons_); }

 private:
  Comparison compare(const Span& span, const std::optional<Place>& replicated) {
    Comparison made{.span = span,
                    .pairs = decide(results_, span, options_),
                    .agreement = agreement_of(results_, span),
                    .ranking_from = rank_encodings(results_, span.from),
                    .ranking_to = rank_encodings(results_, span.to),
                    .replicated = replicated};
    explain(made.pairs, results_, span, options_);
    for (const PairVerdict& pair : made.pairs) {
      made.caveats.push_back(caveats_.of_pair(span.from, span.to, pair.a, pair.b));
    }
    if (made.agreement.pairs > 0 && !made.ranking_from.best_first.empty() &&
        !made.ranking_to.best_first.empty()) {
      made.loss_given_up = measure_gap(results_, span.to, made.ranking_from.best_first[0],
                                       made.ranking_to.best_first[0])
                               .estimate;
      made.loss_given_up.value *= results_.measure().sign();
    }
    if (replicated && encodings_with_seeds(results_, span.to, 1) >= 2) {
      made.indicative = decide_indicatively(results_, span, *replicated, options_);
    }
    if (span.axis == Axis::seq_len && common_) {
      made.common_window = decide(*common_, span, options_);
      for (PairVerdict& pair : made.common_window) {
        // These views point into common_, which the comparison outlives.
        pair.from.gap.protocol = pair.to.gap.protocol = {};
      }
    }
    return made;
  }

  const Results& results_;
  const ReportOptions& options_;
  std::optional<Results> common_;
  CaveatFinder caveats_;
  std::vector<Comparison> comparisons_;
};

}  // namespace

Focus choose_focus(const Results& results, const Headline& wanted) {
  Focus focus{.line = results.lines(Axis::size)[0]};
  for (const Axis axis : kAxes) {
    if (focus.headline || (wanted.axis_given && axis != wanted.axis) || !wanted.at[axis].empty()) {
      continue;
    }
    for (const auto& line : results.lines(axis)) {
      const auto span = span_on(line, axis, results, wanted);
      if (span && (!focus.headline || preference(*span) > preference(*focus.headline))) {
        focus = {axis, line, span};
      }
    }
  }
  return focus;
}

std::vector<Comparison> compare_all(const Results& results, const Measurements& measurements,
                                    const Focus& focus, const ReportOptions& options) {
  if (results.encodings().size() < 2) {
    return {};
  }
  Comparer comparer(results, measurements, options);
  if (focus.headline) {
    comparer.add(*focus.headline, focus.line);
  }
  for (const Axis axis : kAxes) {
    for (const auto& line : results.lines(axis)) {
      for (const Place& from : line | std::views::take(line.size() - 1)) {
        comparer.add({axis, from, line.back()}, line);
      }
    }
  }
  std::vector<Comparison> comparisons = comparer.take();
  if (focus.headline) {
    comparisons[0].headline = true;
  }
  return comparisons;
}

}  // namespace posweep::analysis
