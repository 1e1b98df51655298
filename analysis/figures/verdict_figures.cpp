#include <fmt/format.h>

#include <algorithm>

#include "analysis/figures/figures.h"
#include "analysis/output/perplexity_table.h"
#include "analysis/output/words.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxLevels = 12;

/// The levels at 0, 1, 2 and so on.
FigureAxis level_axis(const Results& results, const std::vector<Place>& line, Axis axis,
                      double room) {
  FigureAxis made{.label = axis_word(axis),
                  .range = {-room, static_cast<double>(line.size()) - 1 + room}};
  for (const Place& place : line) {
    made.ticks.push_back({static_cast<double>(made.ticks.size()), results.level(place, axis)});
  }
  return made;
}

/// The same, but sizes stand at the logarithms of their parameters, where those are known and
/// apart.
FigureAxis spaced_axis(const Results& results, const std::vector<Place>& line, Axis axis) {
  FigureAxis made = level_axis(results, line, axis, 0.4);
  std::vector<double> sizes;
  for (const Place& place : line) {
    double& least = sizes.emplace_back(kUnknown);
    for (const Run* run : results.runs_at(place)) {
      least = std::fmin(least, run->non_embedding_params);
    }
  }
  const auto too_close = [](double a, double b) {
    return std::isnan(a + b) || a <= 0 || b <= 1.2 * a;
  };
  if (axis != Axis::size || line.size() < 2 ||
      std::ranges::adjacent_find(sizes, too_close) != sizes.end()) {
    return made;
  }
  made.label = "size (non-embedding parameters)";
  const double per_level = std::log(sizes.back() / sizes[0]) / static_cast<double>(line.size() - 1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    made.ticks[i] = {std::log(sizes[i] / sizes[0]) / per_level,
                     fmt::format("{} ({})", made.ticks[i].label, human_count(sizes[i]))};
  }
  return made;
}

Figure gap_figure(const Findings& findings, Axis axis) {
  const Results& results = findings.results;
  const std::vector<Place> line = spread_out(findings.line_along(axis), kMaxLevels);
  const std::string& baseline = findings.name(findings.baseline);
  Figure figure{
      .name = fmt::format("gap_by_{}", axis_name(axis)),
      .title = fmt::format("Gap to {} by {}", baseline, axis_word(axis)),
      .caption = fmt::format("Each encoding's {} minus that of {}{}; {} is better. Bars are 95% "
                             "intervals, not corrected for the number of pairs. The grey band is "
                             "the margin.",
                             results.measure().name(), baseline, context_of(results, line[0], axis),
                             results.measure().higher_is_better ? "higher" : "lower"),
      .x = spaced_axis(results, line, axis),
      .y = {.label = fmt::format("gap to {}{}", shortened(baseline, 16), in_unit(results))},
      .margin = findings.options.margin};
  if (line.size() < 2 || results.encodings().size() < 2) {
    return figure;
  }
  Panel panel;
  add_series(panel, findings, Mark::joined_points, [&](std::size_t encoding) {
    std::vector<Point> points;
    for (std::size_t i = 0; i < line.size() && encoding != findings.baseline; ++i) {
      const Estimate gap = measure_gap(results, line[i], encoding, findings.baseline).estimate;
      points.push_back({figure.x.ticks[i].at, gap.value, gap.interval()});
    }
    return points;
  });
  // Side by side, so that bars do not hide each other.
  const auto count = static_cast<double>(panel.series.size());
  for (std::size_t i = 0; i < panel.series.size(); ++i) {
    for (Point& point : panel.series[i].points) {
      point.x += (static_cast<double>(i) - ((count - 1) / 2)) * std::min(0.03, 0.25 / count);
    }
  }
  figure.panel_height = std::max(320.0, 22 * count);
  add_panel(figure, panel);
  return figure;
}

Figure rank_figure(const Findings& findings) {
  const Axis axis = findings.focus.axis;
  const std::vector<Place> line = spread_out(findings.focus.line, kMaxLevels);
  Figure figure{.name = "ranks",
                .title = fmt::format("Rank by {}", axis_word(axis)),
                .caption = fmt::format("The observed order{}; 1 is best. Lines may "
                                       "cross by noise alone: see the verdicts.",
                                       context_of(findings.results, line[0], axis)),
                .x = level_axis(findings.results, line, axis, 0.08),
                .y = {.label = "rank"},
                .names_at_ends = true};
  std::vector<std::vector<Point>> ranks(findings.results.encodings().size());
  for (std::size_t i = 0; i < line.size(); ++i) {
    double rank = 0;
    for (const std::size_t encoding : rank_encodings(findings.results, line[i]).best_first) {
      ranks[encoding].push_back({static_cast<double>(i), ++rank});
    }
  }
  Panel panel;
  add_series(panel, findings, Mark::joined_points,
             [&](std::size_t encoding) { return ranks[encoding]; });
  const std::size_t shown = shown_encodings(findings).size();
  for (std::size_t rank = 1; rank <= shown; ++rank) {
    figure.y.ticks.push_back({static_cast<double>(rank), std::to_string(rank)});
  }
  figure.y.range = {static_cast<double>(shown) + 0.5, 0.5};
  figure.panel_height = std::max(170.0, 21 * static_cast<double>(shown));
  if (line.size() > 1 && shown > 1) {
    add_panel(figure, panel);
  }
  return figure;
}

Figure pair_figure(const Findings& findings) {
  static constexpr std::array kFills = {"#8FC4E8", "#F08C4B", "#F5E77A",
                                        "#7FD1B9", "#DDB5CF", "#EEEEEE"};
  Figure figure{.name = "pairs", .title = "Verdict for each pair"};
  const Comparison* headline = findings.headline();
  if (headline == nullptr) {
    return figure;
  }
  figure.caption = fmt::format("From {}. Encodings are in their order at the last end, best first.",
                               span_text(findings.results, headline->span));
  std::vector<std::size_t> order = best_first(findings.results, {headline->span.to});
  order.resize(shown_encodings(findings).size());
  const auto position = [&](std::size_t encoding) {
    return static_cast<double>(std::ranges::find(order, encoding) - order.begin());
  };
  const auto count = static_cast<double>(order.size());
  for (const std::size_t encoding : order) {
    figure.x.ticks.push_back({position(encoding), findings.name(encoding)});
  }
  figure.y.ticks.assign(figure.x.ticks.begin() + 1, figure.x.ticks.end());
  figure.x.ticks.pop_back();
  figure.x.range = {-0.5, count - 1.5};
  figure.y.range = {count - 0.5, 0.5};
  figure.panel_height = (count - 1) * (count > 8 ? 24 : 38);
  Panel panel;
  for (const Verdict verdict : kVerdicts) {
    const std::string name = verdict_name(verdict);
    const std::string letter = verdict == Verdict::undecided ? "?" : name.substr(0, 1);
    for (const PairVerdict& pair : headline->pairs) {
      const auto [column, row] = std::minmax({position(pair.a), position(pair.b)});
      if (pair.verdict == verdict && row < count) {
        panel.tiles.push_back({column, row, kFills.at(static_cast<std::size_t>(verdict)),
                               count > 8 ? letter : name,
                               count > 8 ? fmt::format("{}: {}", letter, name) : name});
      }
    }
  }
  add_panel(figure, panel);
  return figure;
}

Figure scaling_figure(const Findings& findings) {
  constexpr int kSteps = 40;
  constexpr double kReach = 3;
  Figure figure{.name = "scaling",
                .title = "Scaling fits",
                .caption =
                    "Mean validation loss, and the fitted law up to three times the largest "
                    "size.",
                .x = {.label = findings.scaling.size_measure, .logarithmic = true},
                .y = {.label = "loss (nats per token)"}};
  const auto groups = findings.focal_fits();
  if (groups.empty() || groups[0]->joint) {
    return figure;
  }
  Panel panel;
  add_series(panel, findings, Mark::points, [&](std::size_t encoding) {
    const ScalingFit& fit = groups[0]->fits[encoding];
    std::vector<Point> points;
    for (std::size_t i = 0; i < fit.points.size() && fit.no_fit.empty(); ++i) {
      points.push_back({fit.points[i].params, fit.points[i].loss});
    }
    return points;
  });
  add_series(panel, findings, Mark::curve, [&](std::size_t encoding) {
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
  add_panel(figure, panel);
  return figure;
}

}  // namespace

std::vector<Figure> verdict_figures(const Findings& findings) {
  std::vector<Figure> figures = {pair_figure(findings), gap_figure(findings, findings.focus.axis),
                                 rank_figure(findings), scaling_figure(findings)};
  for (const Axis axis : kAxes) {
    if (axis != findings.focus.axis) {
      figures.push_back(gap_figure(findings, axis));
    }
  }
  return figures;
}

}  // namespace posweep::analysis
