#include "analysis/output/standings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/output/format.h"
#include "analysis/output/perplexity_table.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// For each encoding, those that it clearly beats at one grid point. The p-values are corrected as
/// in a comparison between that point and `other`.
std::vector<std::vector<std::size_t>> clear_wins(const Results& results,
                                                 const GridPoint& grid_point,
                                                 const GridPoint& other,
                                                 const ReportOptions& options) {
  std::vector<std::vector<std::size_t>> beaten(results.encodings().size());
  for (const PairVerdict& pair : decide(results, {.from = grid_point, .to = other}, options)) {
    if (pair.from.clear()) {
      const bool a_wins = results.measure().sign() * pair.from.gap.estimate.value < 0;
      beaten[a_wins ? pair.a : pair.b].push_back(a_wins ? pair.b : pair.a);
    }
  }
  return beaten;
}

/// Gives a phrase such as "rope is clearly best, 0.0123 nats ahead of alibi".
std::string winner_at(const Findings& findings, const Results& results, const GridPoint& grid_point,
                      const GridPoint& other) {
  const ReportOptions& options = findings.options;
  const std::vector<std::size_t> order = rank_encodings(results, grid_point).best_first;
  if (order.size() < 2) {
    return {};
  }
  const auto& names = results.encodings();
  const Gap gap = gap_to_test(results, grid_point, order[0], order[1], options);
  const double size = std::abs(gap.estimate.value);
  if (size < kLevel) {
    return fmt::format("{} and {} share the first place", names[order[0]], names[order[1]]);
  }
  const std::string lead = gap_text(results, size) + " ahead of " + names[order[1]];
  if (gap.obstacle != Obstacle::none) {
    return fmt::format("{} is first, {}, but that is untested, as {}", names[order[0]], lead,
                       obstacle_text(gap.obstacle));
  }
  const std::vector<std::size_t> beaten = clear_wins(results, grid_point, other, options)[order[0]];
  const auto close = unbeaten_rivals(results, grid_point, order[0], [&](std::size_t rival) {
    return std::ranges::count(beaten, rival) > 0;
  });
  return close.empty() ? fmt::format("{} is clearly best, {}", names[order[0]], lead)
                       : fmt::format("{} is first, {}, but not clearly better than {}",
                                     names[order[0]], lead, names_text(findings, close, "or"));
}

/// By what factor compute must grow for the fitted loss to change by `gap`. A joint law spends it
/// on more tokens. A law of size spends it on a larger model, whose tokens grow as they did in the
/// runs.
double compute_factor(const ScalingFit& fit, bool joint, double gap) {
  const ScalingPoint& first = fit.points.front();
  const ScalingPoint last = std::ranges::max(fit.points, {}, [](const ScalingPoint& point) {
    return std::pair(point.params, point.tokens);
  });
  const ScalingLaw& law = fit.law;
  if (joint) {
    return std::pow(1 + (gap * std::pow(last.tokens, law.beta) / law.b), -1 / law.beta);
  }
  const double growth = std::log(last.tokens / first.tokens) / std::log(last.params / first.params);
  return std::pow(1 + (gap * std::pow(last.params, law.alpha) / law.a),
                  -(1 + (std::isfinite(growth) ? growth : 0)) / law.alpha);
}

/// Another dataset or recipe may use more of the window than this grid point does.
std::string window_at(const Results& results, const GridPoint& grid_point) {
  Measure measure{.eval_len = results.measure().eval_len};
  for (const Run* run : results.runs_at(grid_point)) {
    measure.longest_context = std::max(measure.longest_context, longest_context_in(run->protocol));
  }
  return measure.window();
}

/// The longest that is applicable to any run, or else the training length.
const Results& longest_window(const Findings& findings) {
  const GridPoint& grid_point = findings.headline_slice.grid_point();
  const auto is_scored = [](const Run* run) { return run->outcome == Outcome::done; };
  const Results* longest = findings.by_window.data();
  for (const Results& results : findings.by_window) {
    longest = std::ranges::any_of(results.runs_at(grid_point), is_scored) ? &results : longest;
  }
  return *longest;
}

/// Needles at the longest window. Between models that find most of them, the loss shows mainly how
/// surprised each is without the needle, so their accuracy ranks them.
std::optional<Measure> retrieval_measure(const Findings& findings) {
  std::map<std::int64_t, double> best_accuracy;
  for (const Run* run : findings.results.runs_at(findings.headline_slice.grid_point())) {
    for (const Metric& row : findings.measurements.of(*run).metrics) {
      if (row.metric == "needle_accuracy" && row.subset.empty() && !std::isnan(row.value)) {
        best_accuracy[row.eval_len] = std::max(best_accuracy[row.eval_len], row.value);
      }
    }
  }
  if (best_accuracy.empty()) {
    return std::nullopt;
  }
  const auto [length, accuracy] = *best_accuracy.rbegin();
  const bool found = accuracy > 0.5;
  return Measure{.metric = found ? "needle_accuracy" : "needle_loss",
                 .eval_len = length,
                 .higher_is_better = found};
}

}  // namespace

std::vector<std::size_t> unbeaten_rivals(const Results& results, const GridPoint& grid_point,
                                         std::size_t winner,
                                         const std::function<bool(std::size_t)>& is_beaten) {
  std::vector<std::size_t> rivals = best_first(results, {grid_point});
  std::erase_if(rivals, [&](std::size_t rival) {
    const Cell& cell = results.cell(grid_point, rival);
    return rival == winner || count_of(cell, Outcome::unmeasured) == std::ssize(cell) ||
           is_beaten(rival);
  });
  return rivals;
}

std::vector<std::string> winner_sentences(const Findings& findings) {
  std::vector<std::string> sentences;
  const auto add = [&](const std::string& where, const Results& results,
                       const GridPoint& grid_point, const GridPoint& other) {
    if (const std::string winner = winner_at(findings, results, grid_point, other);
        !winner.empty()) {
      sentences.push_back(fmt::format("{}, {}.", where, winner));
    }
  };
  const Results& results = findings.results;
  const GridPoint& last = findings.headline_slice.grid_point();
  if (const auto& level_pair = findings.headline_slice.headline) {
    add("At " + results.describe(level_pair->from, level_pair->axis), results, level_pair->from,
        last);
    add("At " + results.describe(last, level_pair->axis), results, last, level_pair->from);
  } else {
    add("At " + results.describe(last) + by_measure(results.measure(), ", by "), results, last,
        last);
  }
  if (!findings.by_window.empty() && results.measure().is_default() &&
      &longest_window(findings) != findings.by_window.data()) {
    const Results& longest = longest_window(findings);
    add(fmt::format("On longer windows of {} tokens (exploratory)", window_at(longest, last)),
        longest, last, last);
  }
  if (const auto needles = retrieval_measure(findings); needles && results.measure().is_default()) {
    add(fmt::format("In {} (exploratory)", needles->name()),
        findings.measurements.rescore(results, *needles), last, last);
  }
  return sentences;
}

Table wins_table(const Findings& findings) {
  const auto& [axis, line, headline] = findings.headline_slice;
  Table table{.caption = fmt::format("The rivals that each encoding clearly beats, by {}{}. Errors "
                                     "are controlled within each column",
                                     axis_word(axis), context_of(findings.results, line[0], axis)),
              .grid = {{"encoding"}},
              .text_columns = line.size() + 1};
  const std::vector<std::size_t> order = best_first(findings.results, line);
  for (std::size_t rank = 0; rank < order.size() && order.size() > 1; ++rank) {
    table.grid.push_back({findings.name(order[rank])});
  }
  for (const GridPoint& grid_point : line) {
    table.grid[0].push_back(findings.results.level(grid_point, axis));
    const auto wins =
        clear_wins(findings.results, grid_point,
                   grid_point == line.back() ? line.front() : line.back(), findings.options);
    for (std::size_t row = 1; row < table.grid.size(); ++row) {
      std::vector<std::string> names;
      for (const std::size_t loser : wins[order[row - 1]]) {
        names.push_back(findings.name(loser));
      }
      const bool all = names.size() > 1 && names.size() + 1 == order.size();
      table.grid[row].push_back(names.empty() ? "nobody" : all ? "all others" : join(names, ", "));
    }
  }
  return table;
}

Table extrapolation_table(const Findings& findings) {
  const GridPoint& grid_point = findings.headline_slice.grid_point();
  Table table{.caption = fmt::format("Validation perplexity by the window of evaluation at {}, "
                                     "trained at length {}: mean ± standard deviation over seeds",
                                     findings.results.describe(grid_point),
                                     findings.results.level(grid_point, Axis::seq_len)),
              .grid = {{"encoding"}}};
  if (findings.by_window.empty()) {
    return table;
  }
  if (findings.by_window.back().measure().longest_context > 0) {
    table.caption += ". Windows slide, and only targets with more context than in training count";
  }
  const std::vector<std::size_t> order = best_first(longest_window(findings), {grid_point});
  for (const std::size_t encoding : order) {
    table.grid.push_back({findings.name(encoding)});
  }
  for (const Results& results : findings.by_window) {
    add_column(table, window_at(results, grid_point), results, grid_point, order);
  }
  return table;
}

Table compute_table(const Findings& findings) {
  constexpr double kReach = 10;
  const std::string& baseline = findings.name(findings.baseline);
  Table table{.grid = {{"encoding", "gap (nats per token)", "compute that " + baseline + " needs",
                        "95% interval", "compute saved"}}};
  const auto text = [&](double factor) {
    if (factor < 1 / kReach) {
      return fmt::format("under {:g}x", 1 / kReach);
    }
    return factor <= kReach ? fmt::format("{:.2f}x", factor) : fmt::format("over {:g}x", kReach);
  };
  for (const ScalingFits* group : findings.focal_fits()) {
    const ScalingFit& fit = group->fits[findings.baseline];
    if (!fit.no_fit.empty() || table.grid.size() > 1) {
      continue;
    }
    GridPoint grid_point = findings.slice(Axis::size).back();
    grid_point = group->joint ? findings.slice(Axis::budget, grid_point).back() : grid_point;
    table.caption = fmt::format(
        "The gaps at {} as the compute that {} needs to match them, through {}, by its scaling "
        "law. Intervals cover the gap's noise, not the law's, and equal FLOPs may differ in time",
        findings.results.describe(grid_point), baseline,
        group->joint ? "more tokens" : "a larger model");
    for (const std::size_t encoding : best_first(findings.results, {grid_point})) {
      const Estimate gap =
          measure_gap(findings.results, grid_point, encoding, findings.baseline).estimate;
      if (encoding == findings.baseline || std::isnan(gap.value)) {
        continue;
      }
      const auto factor = [&](double change) { return compute_factor(fit, group->joint, change); };
      const auto [low, high] = gap.interval();
      const double middle = factor(gap.value);
      table.grid.push_back(
          {findings.name(encoding), nats(gap.value), text(middle),
           std::isnan(low) ? kNoValue : text(factor(high)) + " to " + text(factor(low)),
           middle >= 1 / kReach && middle <= kReach ? fmt::format("{:.0f}%", 100 - (100 / middle))
                                                    : kNoValue});
    }
  }
  return table;
}

}  // namespace posweep::analysis
