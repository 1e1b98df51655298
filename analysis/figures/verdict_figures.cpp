// Gaps to the baseline, ranks, the verdict of each pair, and scaling fits.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/figures/figures.h"
#include "analysis/output/format.h"
#include "analysis/output/perplexity_table.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxLevels = 12;

/// The levels stand at 0, 1, 2 and so on.
FigureAxis level_axis(const Results& results, const std::vector<GridPoint>& line, Axis axis) {
  FigureAxis made{.label = axis_word(axis)};
  for (const GridPoint& grid_point : line) {
    made.names.emplace(static_cast<double>(made.names.size()), results.level(grid_point, axis));
  }
  return made;
}

/// Sizes stand at their numbers of parameters, if all are known and far enough apart to be read.
FigureAxis size_axis(const Results& results, const std::vector<GridPoint>& line) {
  FigureAxis made{.label = "size (non-embedding parameters)", .log = true};
  double previous = 0;
  for (const GridPoint& grid_point : line) {
    double params = kUnknown;
    for (const Run* run : results.runs_at(grid_point)) {
      params = std::fmin(params, run->non_embedding_params);
    }
    if (!std::isfinite(params) || params <= 1.2 * previous) {
      return level_axis(results, line, Axis::size);
    }
    made.names[params] =
        fmt::format("{} ({})", results.level(grid_point, Axis::size), human_count(params));
    previous = params;
  }
  return made;
}

Figure gap_figure(const Findings& findings, Axis axis, std::size_t reference) {
  const Results& results = findings.results;
  const std::vector<GridPoint> line = evenly_spaced(findings.slice(axis), kMaxLevels);
  const std::string& baseline = findings.name(reference);
  Figure figure{
      .name = fmt::format("gap_by_{}", axis_name(axis)),
      .kind = "gaps",
      .title = fmt::format("Gap to {} by {}", baseline, axis_word(axis)),
      .caption =
          fmt::format("Each encoding's {} minus that of {}{}; {} is better. Bars are 95% "
                      "intervals, not corrected for the number of pairs. A gap within the grey "
                      "band is too small to matter.",
                      results.measure().name(), baseline, context_of(results, line[0], axis),
                      results.measure().sign() < 0 ? "higher" : "lower"),
      .x = axis == Axis::size ? size_axis(results, line) : level_axis(results, line, axis),
      .y = {.label = fmt::format("gap to {}{}", baseline, in_unit(results))},
      .margin = findings.options.margin};
  add_series(figure, findings, {}, [&](std::size_t encoding) {
    std::vector<Point> points;
    if (encoding != reference && line.size() > 1) {
      for (const auto& [x, name] : figure.x.names) {  // They are in the order of `line`.
        const Estimate gap =
            measure_gap(results, line[points.size()], encoding, reference).estimate;
        points.push_back({x, gap.value, gap.interval()});
      }
    }
    return points;
  });
  return figure;
}

Figure rank_figure(const Findings& findings) {
  const Axis axis = findings.headline_slice.axis;
  const std::vector<GridPoint> line = evenly_spaced(findings.headline_slice.line, kMaxLevels);
  Figure figure{.name = "ranks",
                .kind = "ranks",
                .title = fmt::format("Rank by {}", axis_word(axis)),
                .caption = fmt::format("The observed order{}; 1 is best. Lines may "
                                       "cross by noise alone: see the verdicts.",
                                       context_of(findings.results, line[0], axis)),
                .x = level_axis(findings.results, line, axis),
                .y = {.label = "rank"}};
  std::vector<std::vector<Point>> ranks(findings.results.encodings().size());
  for (std::size_t i = 0; i < line.size(); ++i) {
    double rank = 0;
    for (const std::size_t encoding : rank_encodings(findings.results, line[i]).best_first) {
      ranks[encoding].push_back({static_cast<double>(i), ++rank});
    }
  }
  if (line.size() > 1 && ranks.size() > 1) {
    add_series(figure, findings, {}, [&](std::size_t encoding) { return ranks[encoding]; });
  }
  return figure;
}

/// The lower triangle of a matrix of encodings, with a series for each verdict.
Figure pair_figure(const Findings& findings) {
  Figure figure{.name = "pairs", .kind = "pairs", .title = "Verdict for each pair"};
  const Comparison* headline = findings.headline();
  if (headline == nullptr) {
    return figure;
  }
  const std::string last =
      findings.results.describe(headline->level_pair.to, headline->level_pair.axis);
  figure.caption = fmt::format(
      "From {}. At {}, the column's rival is ahead of the row's. A tile names it where that is "
      "clear.",
      level_pair_text(findings.results, headline->level_pair), last);
  figure.x.label = "ahead at " + last;
  figure.y.label = "behind";
  std::vector<std::size_t> order = headline->ranking_to.best_first;
  std::ranges::copy_if(
      best_first(findings.results, {headline->level_pair.to}), std::back_inserter(order),
      [&](std::size_t encoding) { return std::ranges::count(order, encoding) == 0; });
  order.resize(std::min(order.size(), kMaxStyles));
  const auto index = [&](std::size_t encoding) {
    return static_cast<double>(std::ranges::find(order, encoding) - order.begin());
  };
  for (std::size_t i = 1; i < order.size(); ++i) {
    figure.x.names[index(order[i - 1])] = findings.name(order[i - 1]);
    figure.y.names[index(order[i])] = findings.name(order[i]);
  }
  for (const Verdict verdict : kVerdicts) {
    Series series{.name = verdict_name(verdict)};
    for (const PairVerdict& pair : headline->pairs) {
      const auto [column, row] = std::minmax({index(pair.a), index(pair.b)});
      if (pair.verdict == verdict && figure.y.names.contains(row)) {
        series.points.push_back({column, row});
      }
    }
    if (!series.points.empty()) {
      figure.series.push_back(series);
    }
  }
  return figure;
}

Figure scaling_figure(const Findings& findings) {
  constexpr int kSteps = 40;
  constexpr double kReach = 3;
  Figure figure{
      .name = "scaling",
      .title = "Scaling fits",
      .caption = "Mean validation loss, and the fitted law up to three times the largest size.",
      .x = {.label = findings.scaling.size_measure, .log = true},
      .y = {.label = "loss (nats per token)"}};
  const auto groups = findings.focal_fits();
  if (groups.empty() || groups[0]->joint) {
    return figure;
  }
  add_series(figure, findings, {.mark = Mark::points}, [&](std::size_t encoding) {
    const ScalingFit& fit = groups[0]->fits[encoding];
    std::vector<Point> points;
    for (std::size_t i = 0; i < fit.points.size() && fit.no_fit.empty(); ++i) {
      points.push_back({fit.points[i].params, fit.points[i].loss});
    }
    return points;
  });
  add_series(figure, findings, {.mark = Mark::curve}, [&](std::size_t encoding) {
    const ScalingFit& fit = groups[0]->fits[encoding];
    std::vector<Point> points;
    for (int step = 0; step <= kSteps && fit.no_fit.empty(); ++step) {
      const double first = fit.points.front().params;
      const double params =
          first * std::pow(kReach * fit.points.back().params / first, 1.0 * step / kSteps);
      points.push_back({params, fit.law.loss(params)});
    }
    return points;
  });
  return figure;
}

}  // namespace

std::vector<Figure> verdict_figures(const Findings& findings) {
  std::vector<Figure> figures = {pair_figure(findings), rank_figure(findings),
                                 scaling_figure(findings)};
  for (const Axis axis : kAxes) {
    figures.push_back(gap_figure(findings, axis, findings.baseline));
  }
  // The page opens with the forecast, or where there is none with the gaps to the leader.
  figures.push_back(forecast_figure(findings));
  if (figures.back().series.empty()) {
    const auto& [axis, line, headline] = findings.headline_slice;
    figures.push_back(gap_figure(findings, axis, best_first(findings.results, line)[0]));
    figures.back().name = "gap_to_leader";
  }
  return figures;
}

}  // namespace posweep::analysis
