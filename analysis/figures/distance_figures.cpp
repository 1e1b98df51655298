#include <fmt/format.h>

#include <algorithm>

#include "analysis/figures/figures.h"
#include "analysis/statistics/sample.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxPanels = 12;

FigureAxis distance_axis() { return {.label = "distance + 1", .logarithmic = true}; }

Figure attention_figure(const Findings& findings) {
  const Place& place = findings.focus.place();
  Figure figure{.name = "attention_by_distance",
                .title = "Attention by distance",
                .caption = fmt::format(
                    "The mean probability of one key, over layers, heads and seeds, at {}.",
                    findings.results.describe(place)),
                .x = distance_axis(),
                .y = {.label = "probability", .logarithmic = true}};
  Panel panel;
  add_series(panel, findings, Mark::curve, [&](std::size_t encoding) {
    std::map<double, std::vector<double>> seeds;
    for (const Run* run : findings.results.cell(place, encoding)) {
      const auto& curves = findings.measurements.of(*run).by_distance;
      for (const auto& [distance, value] :
           curves.contains("attention") ? curves.at("attention") : Curve()) {
        seeds[distance].push_back(value);
      }
    }
    std::vector<Point> points;
    points.reserve(seeds.size());
    for (const auto& [distance, values] : seeds) {
      points.push_back({distance + 1, mean(values) > 1e-6 ? mean(values) : kUnknown});
    }
    return points;
  });
  add_panel(figure, panel);
  return figure;
}

/// Of one seed, since another's heads may have taken other parts.
Figure bias_figure(const Findings& findings) {
  const Place& place = findings.focus.place();
  Figure figure{
      .name = "bias_by_distance",
      .title = "Bias by distance",
      .caption = fmt::format("What each head adds to a score after training, less that at "
                             "distance 0: the mean over layers, for the first seed at {}.",
                             findings.results.describe(place)),
      .x = distance_axis(),
      .y = {.label = "bias"}};
  for (const std::size_t encoding : shown_encodings(findings)) {
    const Cell& cell = findings.results.cell(place, encoding);
    const auto run = std::ranges::find(cell, Outcome::done, &Run::outcome);
    if (run == cell.end() || figure.panels.size() == kMaxPanels) {
      continue;
    }
    Panel panel{.title = findings.name(encoding)};
    for (const auto& [metric, curve] : findings.measurements.of(**run).by_distance) {
      Series series{panel.series.size(), "head " + metric.substr(metric.find('_') + 1),
                    Mark::curve};
      for (const auto& [distance, value] : curve) {
        if (metric.starts_with("bias_") && std::isfinite(value)) {
          series.points.push_back({distance + 1, value});
        }
      }
      if (!series.points.empty()) {
        panel.series.push_back(series);
      }
    }
    add_panel(figure, panel);
  }
  return figure;
}

}  // namespace

std::vector<Figure> distance_figures(const Findings& findings) {
  return {attention_figure(findings), bias_figure(findings)};
}

}  // namespace posweep::analysis
