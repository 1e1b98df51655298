// Attention and bias by distance. Distances are shifted by 1, so that 0 fits on a log axis.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/figures/figures.h"
#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

Figure attention_figure(const Findings& findings) {
  constexpr double kLeastProbability = 1e-6;  // Masked keys would stretch the axis without end.
  const GridPoint& grid_point = findings.headline_slice.grid_point();
  Figure figure{.name = "attention_by_distance",
                .title = "Attention by distance",
                .caption = fmt::format(
                    "The mean probability of one key, over layers, heads and seeds, at {}.",
                    findings.results.describe(grid_point)),
                .x = {.label = "distance + 1", .log = true},
                .y = {.label = "probability", .log = true}};
  add_series(figure, findings, {.mark = Mark::curve}, [&](std::size_t encoding) {
    SeedValues seeds;
    for (const Run* run : findings.results.cell(grid_point, encoding)) {
      const auto& curves = findings.measurements.of(*run).by_distance;
      for (const auto& [distance, value] :
           curves.contains("attention") ? curves.at("attention") : Curve()) {
        seeds[distance].push_back(value);
      }
    }
    std::vector<Point> points;
    for (const auto& [distance, values] : seeds) {
      if (mean(values) > kLeastProbability) {
        points.push_back({distance + 1, mean(values)});
      }
    }
    return points;
  });
  return figure;
}

/// This shows one seed and no mean, since a head may learn another role under another seed.
Figure bias_figure(const Findings& findings) {
  constexpr std::size_t kMaxPanels = 12;
  const GridPoint& grid_point = findings.headline_slice.grid_point();
  Figure figure{
      .name = "bias_by_distance",
      .title = "Bias by distance",
      .caption = fmt::format("What each head adds to a score after training, less that at "
                             "distance 0: the mean over layers, for the first seed at {}.",
                             findings.results.describe(grid_point)),
      .x = {.label = "distance + 1", .log = true},
      .y = {.label = "bias"}};
  std::size_t panels = 0;
  for (const std::size_t encoding : shown_encodings(findings)) {
    const Cell& cell = findings.results.cell(grid_point, encoding);
    const auto run = std::ranges::find(cell, Outcome::done, &Run::outcome);
    if (run == cell.end() || panels == kMaxPanels) {
      continue;
    }
    std::size_t heads = 0;
    for (const auto& [metric, curve] : findings.measurements.of(**run).by_distance) {
      Series series{findings.name(encoding), "head " + metric.substr(metric.find('_') + 1),
                    Mark::curve, heads};
      for (const auto& [distance, value] : curve) {
        if (metric.starts_with("bias_") && std::isfinite(value)) {
          series.points.push_back({distance + 1, value});
        }
      }
      if (!series.points.empty()) {
        figure.series.push_back(series);
        ++heads;
      }
    }
    panels += heads > 0 ? 1 : 0;
  }
  return figure;
}

}  // namespace

std::vector<Figure> distance_figures(const Findings& findings) {
  return {attention_figure(findings), bias_figure(findings)};
}

}  // namespace posweep::analysis
