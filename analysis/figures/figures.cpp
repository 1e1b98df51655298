#include "analysis/figures/figures.h"

#include <algorithm>

#include "analysis/figures/drawing.h"
#include "analysis/output/perplexity_table.h"
#include "analysis/statistics/sample.h"

namespace posweep::analysis {

std::vector<std::size_t> shown_encodings(const Findings& findings) {
  std::vector<std::size_t> shown = best_first(findings.results, findings.focus.line);
  shown.resize(std::min(shown.size(), kMaxStyles));
  std::ranges::sort(shown);
  return shown;
}

void add_series(Panel& panel, const Findings& findings, Mark mark,
                const std::function<std::vector<Point>(std::size_t encoding)>& points_of) {
  const std::vector<std::size_t> shown = shown_encodings(findings);
  for (std::size_t style = 0; style < shown.size(); ++style) {
    std::vector<Point> points = points_of(shown[style]);
    std::erase_if(points, [](const Point& point) { return !std::isfinite(point.x + point.y); });
    if (!points.empty()) {
      panel.series.push_back({style, findings.name(shown[style]), mark, std::move(points)});
    }
  }
}

void add_panel(Figure& figure, Panel panel) {
  if (!panel.series.empty() || !panel.tiles.empty()) {
    figure.panels.push_back(std::move(panel));
  }
}

std::vector<Place> spread_out(const std::vector<Place>& line, std::size_t limit) {
  if (line.size() <= limit) {
    return line;
  }
  std::vector<Place> chosen(limit);
  for (std::size_t i = 0; i < limit; ++i) {
    chosen[i] = line[i * (line.size() - 1) / (limit - 1)];
  }
  return chosen;
}

Point mean_point(double x, const std::vector<double>& values, bool exponentiate) {
  const auto shown = [&](double value) { return exponentiate ? std::exp(value) : value; };
  const double centre = mean(values);
  const double spread = standard_deviation(values);
  return {x, shown(centre), {shown(centre - spread), shown(centre + spread)}};
}

}  // namespace posweep::analysis
