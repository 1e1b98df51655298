#include "analysis/figures/figures.h"

#include <algorithm>

#include "analysis/output/perplexity_table.h"
#include "analysis/statistics/sample.h"

namespace posweep::analysis {

std::vector<Figure> all_figures(const Findings& findings) {
  std::vector<Figure> figures;
  for (const auto make : {verdict_figures, curve_figures, position_figures, distance_figures}) {
    std::ranges::move(make(findings), std::back_inserter(figures));
  }
  return figures;
}

std::vector<std::size_t> shown_encodings(const Findings& findings) {
  std::vector<std::size_t> shown = best_first(findings.results, findings.headline_slice.line);
  shown.resize(std::min(shown.size(), kMaxStyles));
  std::ranges::sort(shown);
  return shown;
}

void add_series(Figure& figure, const Findings& findings, Series series,
                const std::function<std::vector<Point>(std::size_t encoding)>& points_of) {
  const std::vector<std::size_t> shown = shown_encodings(findings);
  for (std::size_t style = 0; style < shown.size(); ++style) {
    series.name = findings.name(shown[style]);
    series.style = style;
    series.points = points_of(shown[style]);
    std::erase_if(series.points, [](const Point& at) { return !std::isfinite(at.x + at.y); });
    if (!series.points.empty()) {
      figure.series.push_back(series);
    }
  }
}

std::vector<GridPoint> evenly_spaced(const std::vector<GridPoint>& line, std::size_t limit) {
  if (line.size() <= limit) {
    return line;
  }
  std::vector<GridPoint> chosen(limit);
  for (std::size_t i = 0; i < limit; ++i) {
    chosen[i] = line[i * (line.size() - 1) / (limit - 1)];
  }
  return chosen;
}

std::vector<Point> summarise(const SeedValues& values, Summary summary) {
  const auto shown = [&](double y) { return summary == Summary::perplexity ? std::exp(y) : y; };
  std::vector<Point> points;
  for (const auto& [x, seeds] : values) {
    if (summary == Summary::median) {
      points.push_back({x, median(seeds), {quantile(seeds, 0), quantile(seeds, 1)}});
    } else {
      const double centre = mean(seeds);
      const double std_dev = standard_deviation(seeds);
      points.push_back({x, shown(centre), {shown(centre - std_dev), shown(centre + std_dev)}});
    }
  }
  return points;
}

}  // namespace posweep::analysis
