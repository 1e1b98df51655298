#include "analysis/verdicts/comparisons.h"

#include <algorithm>
#include <ranges>

#include "support/numbers.h"

namespace posweep::analysis {
namespace {

std::optional<LevelPair> level_pair_on(const std::vector<GridPoint>& line, Axis axis,
                                       const Results& results, const Headline& wanted) {
  for (const Axis other : kAxes) {
    // A budget that follows the size is not an axis, so report.headline cannot choose its level.
    if (!wanted.at[other].empty() && results.levels(other).size() > 1 &&
        wanted.at[other] != results.level(line[0], other)) {
      return std::nullopt;
    }
  }
  const auto find = [&](const std::string& name, auto default_value) {
    const auto level = [&](const GridPoint& grid_point) { return results.level(grid_point, axis); };
    return name.empty() ? default_value : std::ranges::find(line, name, level);
  };
  const auto from = find(wanted.from, line.begin());
  const auto to = find(wanted.to, line.end() - 1);
  if (from == line.end() || to == line.end() || from == to) {
    return std::nullopt;
  }
  return LevelPair{axis, *from, *to};
}

/// The sort key for choosing the headline. The comparison with the highest last level wins, then
/// the widest, and then for each other axis the largest or first level.
std::vector<int> preference(const LevelPair& level_pair) {
  const auto level = [](const GridPoint& grid_point, Axis axis) {
    return static_cast<int>(grid_point[axis]);
  };
  std::vector key = {level(level_pair.to, level_pair.axis),
                     -level(level_pair.from, level_pair.axis)};
  for (const Axis axis : kColumnAxes) {
    key.push_back(level(level_pair.to, axis) * (is_ordered(axis) ? 1 : -1));
  }
  return key;
}

int encodings_with_seeds(const Results& results, const GridPoint& grid_point, int seeds) {
  return static_cast<int>(std::ranges::count_if(
      std::views::iota(std::size_t{0}, results.encodings().size()), [&](std::size_t encoding) {
        return count_of(results.cell(grid_point, encoding), Outcome::done) >= seeds;
      }));
}

/// If `end` has too few seeds to test a gap, this finds the last grid point before it that has
/// enough.
std::optional<GridPoint> last_replicated(const Results& results, const std::vector<GridPoint>& line,
                                         const GridPoint& end) {
  std::optional<GridPoint> found;
  for (const GridPoint& grid_point : line) {
    if (grid_point[Axis::size] <= end[Axis::size] &&
        encodings_with_seeds(results, grid_point, 2) >= 2) {
      found = grid_point;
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
    return run.grid_point[Axis::seq_len] > 0 && run.outcome == Outcome::done;
  });
  return any ? std::optional(std::move(rescored)) : std::nullopt;
}

class Comparer {
 public:
  Comparer(const Results& results, const Measurements& measurements, const ReportOptions& options)
      : results_(results),
        options_(options),
        common_(at_common_window(results, measurements)),
        caveats_(results, measurements, options) {}

  /// Adds a comparison. If its last size has too few seeds, it also adds one up to the last size
  /// that has enough.
  void add(const LevelPair& level_pair, const std::vector<GridPoint>& line) {
    if (std::ranges::find(comparisons_, level_pair, &Comparison::level_pair) !=
        comparisons_.end()) {
      return;
    }
    const auto replicated = level_pair.axis == Axis::size
                                ? last_replicated(results_, line, level_pair.to)
                                : std::nullopt;
    comparisons_.push_back(compare(level_pair, replicated));
    if (replicated && level_pair.from[Axis::size] < (*replicated)[Axis::size]) {
      add({level_pair.axis, level_pair.from, *replicated}, line);
    }
  }

  std::vector<Comparison> take() { return std::move(comparisons_); }

 private:
  Comparison compare(const LevelPair& level_pair, const std::optional<GridPoint>& replicated) {
    Comparison made{.level_pair = level_pair,
                    .pairs = decide(results_, level_pair, options_),
                    .agreement = agreement_of(results_, level_pair),
                    .ranking_from = rank_encodings(results_, level_pair.from),
                    .ranking_to = rank_encodings(results_, level_pair.to),
                    .replicated = replicated};
    explain(made.pairs, results_, level_pair, options_);
    for (const PairVerdict& pair : made.pairs) {
      made.caveats.push_back(caveats_.of_pair(level_pair.from, level_pair.to, pair.a, pair.b));
    }
    if (made.agreement.pairs > 0 && !made.ranking_from.best_first.empty() &&
        !made.ranking_to.best_first.empty()) {
      made.loss_given_up = measure_gap(results_, level_pair.to, made.ranking_from.best_first[0],
                                       made.ranking_to.best_first[0])
                               .estimate;
      made.loss_given_up.value *= results_.measure().sign();
    }
    if (level_pair.axis == Axis::seq_len && common_) {
      made.common_window = decide(*common_, level_pair, options_);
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

HeadlineSlice choose_headline_slice(const Results& results, const Headline& wanted) {
  HeadlineSlice headline_slice{.line = results.lines(Axis::size)[0]};
  for (const Axis axis : kAxes) {
    if (headline_slice.headline || (wanted.axis_given && axis != wanted.axis) ||
        !wanted.at[axis].empty()) {
      continue;
    }
    for (const auto& line : results.lines(axis)) {
      const auto level_pair = level_pair_on(line, axis, results, wanted);
      if (level_pair && (!headline_slice.headline ||
                         preference(*level_pair) > preference(*headline_slice.headline))) {
        headline_slice = {axis, line, level_pair};
      }
    }
  }
  return headline_slice;
}

std::vector<Comparison> compare_all(const Results& results, const Measurements& measurements,
                                    const HeadlineSlice& headline_slice,
                                    const ReportOptions& options) {
  if (results.encodings().size() < 2) {
    return {};
  }
  Comparer comparer(results, measurements, options);
  if (headline_slice.headline) {
    comparer.add(*headline_slice.headline, headline_slice.line);
  }
  for (const Axis axis : kAxes) {
    for (const auto& line : results.lines(axis)) {
      for (const GridPoint& from : line | std::views::take(line.size() - 1)) {
        comparer.add({axis, from, line.back()}, line);
      }
    }
  }
  std::vector<Comparison> comparisons = comparer.take();
  if (headline_slice.headline) {
    comparisons[0].headline = true;
  }
  std::erase_if(comparisons,
                [](const Comparison& one) { return one.pairs.empty() && !one.headline; });
  return comparisons;
}

}  // namespace posweep::analysis
