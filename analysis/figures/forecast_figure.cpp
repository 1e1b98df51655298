#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/figures/figures.h"
#include "analysis/output/format.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// More bands would hide each other, and a rival that is far behind would flatten the rest.
constexpr std::size_t kMaxBands = 4;
constexpr std::size_t kFewestBands = 2;
constexpr double kMaxTicks = 8;
constexpr int kBandSteps = 24;

/// A random walk spreads with the root of the distance.
std::vector<Point> band(double from, double target, const PairForecast& pair) {
  std::vector<Point> points;
  for (int step = 0; step <= kBandSteps; ++step) {
    const double root = 1.0 * step / kBandSteps;
    const double half = root * pair.half_width;
    points.push_back({from * std::pow(target / from, root * root),
                      pair.gap,
                      {pair.gap - half, pair.gap + half}});
  }
  return points;
}

}  // namespace

Figure forecast_figure(const Findings& findings) {
  Figure figure{.name = "forecast", .kind = "forecast"};
  const Forecast* forecast = findings.forecast();
  if (forecast == nullptr || !forecast->reason.empty()) {
    return figure;
  }
  const Results& results = findings.results;
  const Forecasts& all = findings.forecasts;
  const std::size_t leader = forecast->leader;
  std::vector<RivalForecast> shown = forecast->rivals;
  std::ranges::stable_partition(
      shown, [&](const RivalForecast& rival) { return rival.encoding == leader; });
  shown.resize(std::min(shown.size(),
                        1 + std::clamp(forecast->shortlist().size(), kFewestBands, kMaxBands)));
  const std::string& name = findings.name(leader);
  const bool higher = results.measure().sign() < 0;
  figure.title = fmt::format("Gaps to {}, and their forecast", name);
  figure.caption = fmt::format(
      "A rival {} zero beats {}. Points are measured, with 95% intervals where there are seeds. "
      "Each "
      "band widens to the 90% interval at the target.{}",
      higher ? "above" : "below", name,
      forecast->rivals.size() > shown.size()
          ? fmt::format(" Only the {} likeliest challengers are shown.", shown.size() - 1)
          : "");
  figure.x = {.label = fmt::format("{} ({})", axis_word(all.axis), all.amounts.unit), .log = true};
  figure.y = {.label = fmt::format("{} minus that of {}", results.measure().metric, name)};
  const double least_step =
      std::pow(forecast->target / all.amount(forecast->trained[0]), 1 / kMaxTicks);
  for (const GridPoint& grid_point : std::views::reverse(forecast->trained)) {
    const double x = all.amount(grid_point);
    if (figure.x.names.empty() || x * least_step <= figure.x.names.begin()->first) {
      figure.x.names[x] = human_count(x);
    }
  }
  figure.x.names[forecast->target] = human_count(forecast->target);

  const std::vector<std::size_t> styles = shown_encodings(findings);
  for (std::size_t rank = 0; rank < shown.size(); ++rank) {
    const RivalForecast& rival = shown[rank];
    Series series{.name = findings.name(rival.encoding),
                  .style = std::ranges::find(styles, rival.encoding) - styles.begin(),
                  .label = percent(rival.chance_best)};
    for (const GridPoint& grid_point : forecast->trained) {
      const Estimate gap = measure_gap(results, grid_point, rival.encoding, leader).estimate;
      if (!std::isnan(gap.value)) {
        series.points.push_back(
            {all.amount(grid_point), gap.value, rank > 0 ? gap.interval() : Interval()});
      }
    }
    const PairForecast pair =
        rank > 0 ? forecast->pair(rival.encoding, leader) : PairForecast{.gap = 0, .half_width = 0};
    if (!series.points.empty() && !std::isnan(pair.gap)) {
      figure.series.push_back(series);
      series.mark = Mark::curve;
      series.points = band(series.points.back().x, forecast->target, pair);
      figure.series.push_back(series);
    }
  }
  return figure;
}

}  // namespace posweep::analysis
