// The analyses of position in metrics.csv, each with a panel for each size.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/figures/figures.h"
#include "analysis/output/format.h"
#include "analysis/statistics/sample.h"
#include "support/numbers.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxSizePanels = 6;

/// How the rows of one metric become points.
struct Reading {
  std::string metric;
  double (*x_of)(const Metric&) = nullptr;  // It returns NaN to leave a row out.
  Summary summary = Summary::mean;
};

double length_of(const Metric& row) {
  return row.subset.empty() ? static_cast<double>(row.eval_len) : kUnknown;
}

double subset_of(const Metric& row) { return parse_number(row.subset).value_or(kUnknown); }

double shuffle_of(const Metric& row) {
  static const std::map<std::string, double> kShuffles = {
      {"intact", 0}, {"prefix_keep_last", 1}, {"prefix", 2}};
  return kShuffles.contains(row.subset) ? kShuffles.at(row.subset) : kUnknown;
}

/// A window that is no longer than the stride cannot slide, so its protocol is recorded as
/// disjoint. It still belongs on the curve of the sliding windows.
bool follows(const Metric& row, const std::string& protocol) {
  if (longest_context_in(protocol) > 0) {  // Each of these lengths has a stride of its own.
    return longest_context_in(row.protocol) > 0;
  }
  constexpr std::string_view kSliding = "sliding stride=";
  const auto start = protocol.find(kSliding);
  if (start == std::string::npos || row.protocol == protocol) {
    return row.protocol == protocol;
  }
  const auto digits = start + kSliding.size();
  const auto end = std::min(protocol.find(' ', digits), protocol.size());
  return row.eval_len <= parse_integer(protocol.substr(digits, end - digits)).value_or(0) &&
         row.protocol == protocol.substr(0, start) + "disjoint" + protocol.substr(end);
}

void for_each_row(const Findings& findings, const GridPoint& grid_point, const std::string& metric,
                  const std::function<void(const Run&, const Metric&)>& visit) {
  for (const Run* run : findings.results.runs_at(grid_point)) {
    for (const Metric& row : findings.measurements.of(*run).metrics) {
      if (run->outcome == Outcome::done && row.metric == metric && !std::isnan(row.value)) {
        visit(*run, row);
      }
    }
  }
}

/// Each encoding's values. Rows are comparable only within one split, protocol and length (unless
/// the length is the x axis), so this takes the group that has the most values of x, at least two.
std::map<std::size_t, SeedValues> comparable_values(const Findings& findings,
                                                    const GridPoint& grid_point,
                                                    const Reading& reading) {
  const auto fixed_length = [&](const Metric& row) {
    return reading.x_of == length_of ? 0 : row.eval_len;
  };
  std::set<std::tuple<std::string, std::string, std::int64_t>> groups;
  for_each_row(findings, grid_point, reading.metric, [&](const Run&, const Metric& row) {
    groups.emplace(row.split, row.protocol, fixed_length(row));
  });
  std::map<std::size_t, SeedValues> best;
  std::size_t most = 2;
  for (const auto& [split, protocol, length] : groups) {
    std::map<std::size_t, SeedValues> values;
    std::set<double> xs;
    for_each_row(findings, grid_point, reading.metric, [&](const Run& run, const Metric& row) {
      const double x = reading.x_of(row);
      if (row.split == split && fixed_length(row) == length && follows(row, protocol) &&
          !std::isnan(x)) {
        values[run.encoding][x].push_back(row.value);
        xs.insert(x);
      }
    });
    if (xs.size() >= most) {  // Among equals the last wins, so "valid" wins over "test".
      best = std::move(values);
      most = xs.size();
    }
  }
  return best;
}

void add_panel(Figure& figure, const Findings& findings, const GridPoint& size,
               const Reading& reading) {
  const std::string panel = findings.results.describe(size, Axis::size);
  const std::size_t first = figure.series.size();
  auto values = comparable_values(findings, size, reading);
  add_series(figure, findings, {.panel = panel},
             [&](std::size_t encoding) { return summarise(values[encoding], reading.summary); });

  // A probe's error is drawn beside that of a guess.
  std::vector<double> chance;
  for_each_row(findings, size, "probe_error_chance",
               [&](const Run&, const Metric& row) { chance.push_back(row.value); });
  if (reading.metric.starts_with("probe_error") && figure.series.size() > first &&
      !chance.empty()) {
    const std::vector<Point>& layers = figure.series[first].points;
    figure.series.push_back(
        {.panel = panel,
         .name = "chance",
         .mark = Mark::curve,
         .points = {{layers.front().x, mean(chance)}, {layers.back().x, mean(chance)}}});
  }
}

/// Takes the headline's dataset, or else the first that has the metric: only a generated task has
/// exact match, for example.
Figure filled(Figure figure, const Findings& findings, const Reading& reading) {
  std::vector<GridPoint> datasets = findings.slice(Axis::dataset);
  datasets.insert(datasets.begin(), findings.headline_slice.grid_point());
  for (const GridPoint& dataset : datasets) {
    for (const GridPoint& size :
         evenly_spaced(findings.slice(Axis::size, dataset), kMaxSizePanels)) {
      add_panel(figure, findings, size, reading);
    }
    if (!figure.series.empty()) {
      figure.caption += context_of(findings.results, dataset, Axis::size);
      break;
    }
  }
  figure.caption += reading.summary == Summary::median
                        ? ". Points are medians over seeds, and bars span the seeds."
                        : ". Points are means over seeds, with bars of one standard deviation.";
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
                 .y = {.label = "mean absolute error", .includes = {0}}},
                findings, {metric, subset_of});
}

/// At the headline's last size, with a panel for each length.
Figure needle_figure(const Findings& findings, Figure figure) {
  const GridPoint& last = findings.headline_slice.grid_point();
  std::map<std::int64_t, std::map<std::size_t, SeedValues>> by_length;
  for_each_row(findings, last, figure.name, [&](const Run& run, const Metric& row) {
    if (!row.subset.empty()) {
      by_length[row.eval_len][run.encoding][subset_of(row)].push_back(row.value);
    }
  });
  for (auto& [length, values] : by_length) {
    add_series(figure, findings, {.panel = fmt::format("length {}", length)},
               [&](std::size_t encoding) { return summarise(values[encoding], Summary::mean); });
  }
  figure.x = {.label = "depth of the needle (1 is nearest)"};
  figure.shared_y = true;
  figure.caption +=
      fmt::format(", at {}. Points are means over seeds, with bars of one standard deviation.",
                  findings.results.describe(last));
  return figure;
}

}  // namespace

std::vector<Figure> position_figures(const Findings& findings) {
  return {
      filled({.name = "perplexity_by_eval_len",
              .title = "Perplexity by evaluation length",
              .caption = "A curve ends where its encoding does not apply",
              .x = {.label = "evaluation length", .log = true},
              .y = {.label = "perplexity", .log = true}},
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
      filled(
          {.name = "prefix_shuffle",
           .title = "Prefix shuffle",
           .caption = "The loss of a token when none of the tokens before it are shuffled, all "
                      "but the last, or all",
           .x = {.label = "tokens shuffled", .names = {{0, "none"}, {1, "not last"}, {2, "all"}}},
           .y = {.label = "loss (nats per token)"}},
          findings, {"shuffle_loss", shuffle_of}),
      needle_figure(
          findings,
          {.name = "needle_loss",
           .title = "Retrieval by length and depth",
           .caption = "The loss of a hidden value, minus its loss in a window that lacks it",
           .y = {.label = "needle loss (nats per token)", .includes = {0}}}),
      needle_figure(findings, {.name = "needle_accuracy",
                               .title = "Needles found by length and depth",
                               .caption = "The share of hidden values that are given wholly right",
                               .y = {.label = "needle accuracy", .includes = {0, 1}}}),
      filled({.name = "exact_match",
              .title = "Exact match by size",
              .caption = "The share of answers that are wholly right",
              .x = {.label = "problem size"},
              .y = {.label = "exact match", .includes = {0, 1}}},
             findings, {"exact_match", length_of, Summary::median}),
  };
}

}  // namespace posweep::analysis
