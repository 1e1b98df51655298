#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/figures/figures.h"
#include "analysis/output/words.h"
#include "analysis/statistics/sample.h"
#include "support/numbers.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxPanels = 6;
constexpr std::array kShuffles = {"intact", "prefix_keep_last", "prefix"};

enum class Summary : std::uint8_t { mean, perplexity, median };

/// How one metric becomes points.
struct Reading {
  std::string metric;
  double (*x_of)(const Metric&) = nullptr;  // NaN leaves a row out
  Summary summary = Summary::mean;
};

double length_of(const Metric& row) {
  return row.subset.empty() ? static_cast<double>(row.eval_len) : kUnknown;
}

double subset_of(const Metric& row) { return parse_number(row.subset).value_or(kUnknown); }

double shuffle_of(const Metric& row) {
  const auto* const found = std::ranges::find(kShuffles, row.subset);
  return found == kShuffles.end() ? kUnknown : static_cast<double>(found - kShuffles.begin());
}

/// Rows of one metric are comparable within one split, protocol and, unless it varies, length.
using Variant = std::tuple<std::string, std::string, std::int64_t>;

Variant variant_of(const Metric& row, const Reading& reading) {
  return {row.split, row.protocol, reading.x_of == length_of ? 0 : row.eval_len};
}

/// Windows no longer than a stride are recorded as disjoint, and are a part of that stride's line.
bool belongs_to(const Variant& variant, const Metric& row, const Reading& reading) {
  Variant own = variant_of(row, reading);
  const std::string& protocol = std::get<1>(variant);
  constexpr std::string_view kSliding = "sliding stride=";
  if (const auto start = protocol.find(kSliding); start != std::string::npos && own != variant) {
    const auto digits = start + kSliding.size();
    const auto end = std::min(protocol.find(' ', digits), protocol.size());
    const bool within =
        row.eval_len <= parse_integer(protocol.substr(digits, end - digits)).value_or(0);
    if (within && row.protocol == protocol.substr(0, start) + "disjoint" + protocol.substr(end)) {
      std::get<1>(own) = protocol;
    }
  }
  return own == variant;
}

void for_each_row(const Findings& findings, const Cell& runs, const std::string& metric,
                  const std::function<void(const Metric&)>& visit) {
  for (const Run* run : runs) {
    for (const Metric& row : findings.measurements.of(*run).metrics) {
      if (run->outcome == Outcome::done && row.metric == metric && !std::isnan(row.value)) {
        visit(row);
      }
    }
  }
}

/// The variant with the most points, if one has two; among equals, validation before test.
std::optional<Variant> richest_variant(const Findings& findings, const Place& place,
                                       const Reading& reading) {
  std::map<Variant, std::set<double>> variants;
  const Cell runs = findings.results.runs_at(place);
  for_each_row(findings, runs, reading.metric,
               [&](const Metric& row) { variants.try_emplace(variant_of(row, reading)); });
  for_each_row(findings, runs, reading.metric, [&](const Metric& row) {
    for (auto& [variant, xs] : variants) {
      if (belongs_to(variant, row, reading) && !std::isnan(reading.x_of(row))) {
        xs.insert(reading.x_of(row));
      }
    }
  });
  std::optional<Variant> richest;
  std::size_t most = 2;
  for (const auto& [variant, xs] : variants) {
    if (xs.size() >= most) {
      richest = variant;
      most = xs.size();
    }
  }
  return richest;
}

std::vector<Point> points_of(const Findings& findings, const Cell& cell, const Reading& reading,
                             const Variant& variant) {
  std::map<double, std::vector<double>> by_x;
  for_each_row(findings, cell, reading.metric, [&](const Metric& row) {
    if (belongs_to(variant, row, reading) && !std::isnan(reading.x_of(row))) {
      by_x[reading.x_of(row)].push_back(row.value);
    }
  });
  std::vector<Point> points;
  points.reserve(by_x.size());
  for (const auto& [x, values] : by_x) {
    points.push_back(reading.summary == Summary::median
                         ? Point{x, median(values), {quantile(values, 0), quantile(values, 1)}}
                         : mean_point(x, values, reading.summary == Summary::perplexity));
  }
  return points;
}

void add_chance_level(Panel& panel, const Findings& findings, const Place& place) {
  std::vector<double> levels;
  for_each_row(findings, findings.results.runs_at(place), "probe_error_chance",
               [&](const Metric& row) { levels.push_back(row.value); });
  if (!levels.empty()) {
    const std::vector<Point>& layers = panel.series[0].points;
    panel.series.push_back(
        {.name = "chance",
         .mark = Mark::curve,
         .points = {{layers.front().x, mean(levels)}, {layers.back().x, mean(levels)}}});
  }
}

/// A panel for each size.
Figure filled_at(const Place& through, Figure figure, const Findings& findings,
                 const Reading& reading) {
  const std::vector<Place> line = spread_out(findings.line_along(Axis::size, through), kMaxPanels);
  figure.caption += context_of(findings.results, line[0], Axis::size) + ". " +
                    (reading.summary == Summary::median
                         ? "Points are medians over seeds, and bars span the seeds."
                         : "Points are means over seeds, with bars of one standard deviation.");
  std::set<double> xs;
  for (const Place& place : line) {
    const auto variant = richest_variant(findings, place, reading);
    if (!variant) {
      continue;
    }
    Panel panel{.title = findings.results.describe(place, Axis::size)};
    add_series(panel, findings, Mark::joined_points, [&](std::size_t encoding) {
      auto points = points_of(findings, findings.results.cell(place, encoding), reading, *variant);
      std::ranges::transform(points, std::inserter(xs, xs.end()), &Point::x);
      return points;
    });
    if (reading.metric.starts_with("probe_error") && !panel.series.empty()) {
      add_chance_level(panel, findings, place);
    }
    add_panel(figure, panel);
  }
  if (constexpr std::size_t kMaxTicks = 7; figure.x.ticks.empty() && xs.size() <= kMaxTicks) {
    for (const double x : xs) {
      figure.x.ticks.push_back({x, fmt::format("{:.0f}", x)});
    }
  }
  return figure;
}

/// Of the headline's dataset, or else of the first that has the measure, as only a task has exact
/// match.
Figure filled(const Figure& blank, const Findings& findings, const Reading& reading) {
  Figure figure = filled_at(findings.focus.place(), blank, findings, reading);
  for (const Place& other : findings.line_along(Axis::dataset)) {
    if (figure.panels.empty()) {
      figure = filled_at(other, blank, findings, reading);
    }
  }
  return figure;
}

Figure probe_figure(const Findings& findings, const std::string& metric, const char* title,
                    const char* model) {
  return filled({.name = metric,
                 .title = title,
                 .caption = fmt::format("How far a probe on each layer of the {} model misses a "
                                        "token's position; layer 0 is the embeddings",
                                        model),
                 .x = {.label = "layer"},
                 .y = {.label = "mean absolute error", .range = {.low = 0}}},
                findings, {metric, subset_of});
}

}  // namespace

std::vector<Figure> position_figures(const Findings& findings) {
  return {
      filled({.name = "perplexity_by_eval_len",
              .title = "Perplexity by evaluation length",
              .caption = "A curve ends where its encoding does not apply",
              .x = {.label = "evaluation length", .logarithmic = true},
              .y = {.label = "perplexity", .logarithmic = true}},
             findings, {"loss", length_of, Summary::perplexity}),
      filled({.name = "loss_by_position",
              .title = "Loss by position",
              .caption = "The loss in each segment of the window",
              .x = {.label = "first position of the segment"},
              .y = {.label = "loss (nats per token)"}},
             findings, {"position_loss", subset_of}),
      probe_figure(findings, "probe_error", "Position probe", "trained"),
      probe_figure(findings, "probe_error_untrained", "Position probe, untrained control",
                   "untrained"),
      filled({.name = "prefix_shuffle",
              .title = "Prefix shuffle",
              .caption = "The loss of a token when none of the tokens before it are shuffled, all "
                         "but the last, or all",
              .x = {.label = "tokens shuffled",
                    .ticks = {{0, "none"}, {1, "not last"}, {2, "all"}},
                    .range = {-0.3, 2.3}},
              .y = {.label = "loss (nats per token)"}},
             findings, {"shuffle_loss", shuffle_of}),
      filled({.name = "exact_match",
              .title = "Exact match by size",
              .caption = "The share of answers that are wholly right",
              .x = {.label = "problem size"},
              .y = {.label = "exact match", .range = {-0.03, 1.03}}},
             findings, {"exact_match", length_of, Summary::median}),
  };
}

}  // namespace posweep::analysis
