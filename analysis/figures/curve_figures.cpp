// Perplexity against tokens and against compute, and the tuning runs' loss by learning rate.

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/figures/figures.h"
#include "analysis/output/format.h"
#include "analysis/output/methods.h"
#include "analysis/tuning/record.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxCurvePanels = 6;
constexpr std::size_t kMaxPoints = 60;
/// The start of training is left out: its perplexity would flatten all the rest.
constexpr double kSkippedShare = 0.15;

/// The mean curve of a cell's finished seeds, or of its running ones if none has finished.
std::vector<Point> mean_curve(const Findings& findings, const Cell& cell, bool validation) {
  const Outcome outcome = count_of(cell, Outcome::done) > 0 ? Outcome::done : Outcome::unfinished;
  SeedValues by_tokens;
  std::size_t seeds = 0;
  for (const Run* run : cell) {
    const RunMeasurements& measured = findings.measurements.of(*run);
    const Curve& curve = validation ? measured.valid : measured.train;
    if (run->outcome == outcome && !curve.empty()) {
      ++seeds;
      for (const auto& [tokens, loss] : curve) {
        by_tokens[tokens].push_back(loss);
      }
    }
  }
  // The mean would jump where one seed's curve ends, so a point needs all of them.
  std::erase_if(by_tokens, [&](const auto& entry) { return entry.second.size() < seeds; });
  const std::size_t stride = (by_tokens.size() / kMaxPoints) + 1;
  std::size_t left = by_tokens.size();  // Counting from the end keeps the last point.
  std::vector<Point> points;
  for (const Point& point : summarise(by_tokens, Summary::perplexity)) {
    if (--left % stride == 0 && point.x > kSkippedShare * by_tokens.rbegin()->first) {
      points.push_back(point);
    }
  }
  return points.size() > 1 ? points : std::vector<Point>();
}

/// The same curve with FLOPs or seconds in place of tokens. It is empty if they are not known.
std::vector<Point> by_cost(std::vector<Point> points, const Cell& cell, double Run::* cost) {
  const auto done = std::ranges::find(cell, Outcome::done, &Run::outcome);
  if (done == cell.end() || !((*done)->*cost > 0)) {
    return {};
  }
  for (Point& point : points) {
    point.x *= (*done)->*cost / ((*done)->tokens - (*done)->inherited_tokens);
  }
  return points;
}

Figure rate_figure(const Findings& findings) {
  constexpr double kMaxExcess = 0.5;  // A run that blew up would flatten all the rest.
  const Results& results = findings.results;
  Figure figure{.name = "loss_by_rate",
                .title = "Loss by learning rate",
                .caption = fmt::format(
                    "The tuning runs' validation loss, without those that "
                    "were abandoned, diverged or ended {} nats above their encoding's best. {}",
                    kMaxExcess, chosen_values(findings)),
                .x = {.label = "peak learning rate", .log = true},
                .y = {.label = "loss (nats per token)"}};
  if (!results.measure().is_loss() && !results.notes().columns.empty()) {
    return figure;  // This is someone else's table, and no loss was read from it.
  }
  // Several sizes may share one tuning. This maps where it ran to the first that uses its result.
  std::map<GridPoint, GridPoint> first_user;
  for (const GridPoint& grid_point : evenly_spaced(findings.headline_slice.line, kMaxCurvePanels)) {
    for (const std::size_t encoding : shown_encodings(findings)) {
      if (const Cell& trials = results.trials(grid_point, encoding); !trials.empty()) {
        first_user.emplace(trials[0]->grid_point, grid_point);
      }
    }
  }
  for (const auto& [tuned_at, user] : first_user) {
    const Series series{.panel = results.describe(tuned_at, findings.headline_slice.axis)};
    add_series(figure, findings, series, [&](std::size_t encoding) {
      const auto tuning = tuning_of(results, user, encoding);
      std::vector<Point> points;
      if (tuning && tuning->grid_point == tuned_at && tuning->by_rate.size() > 1) {
        const double best = std::ranges::min(std::views::values(tuning->by_rate));
        for (const auto& [rate, loss] : tuning->by_rate) {
          points.push_back({rate, loss < best + kMaxExcess ? loss : kUnknown});
        }
      }
      return points;
    });
  }
  return figure;
}

}  // namespace

std::vector<Figure> curve_figures(const Findings& findings) {
  const Results& results = findings.results;
  const std::vector<GridPoint> sizes = evenly_spaced(findings.slice(Axis::size), kMaxCurvePanels);
  bool validation = false;  // With under three validations a run, the training loss is drawn.
  std::int64_t token_limit = 0;
  for (const GridPoint& size : sizes) {
    for (const Run* run : results.runs_at(size)) {
      validation = validation || findings.measurements.of(*run).valid.size() >= 3;
      token_limit = std::max(token_limit, findings.measurements.of(*run).valid_limit);
    }
  }
  std::string caption = fmt::format(
      "{} perplexity{}: the mean over seeds, in a band of one standard deviation. The first "
      "{:.0f}% of training is left out.",
      validation ? "Validation" : "Training", context_of(results, sizes[0], Axis::size),
      100 * kSkippedShare);
  if (validation && token_limit > 0) {
    caption += fmt::format(
        " Its points are scored on a sample of at most {} tokens, so a curve may end apart from "
        "the tables, which give the final evaluation.",
        token_limit);
  }
  Figure tokens{.name = "perplexity_by_tokens",
                .title = "Perplexity against tokens",
                .caption = caption,
                .x = {.label = "training tokens"},
                .y = {.label = "perplexity", .log = true},
                .shared_y = true};
  Figure compute{.name = "perplexity_by_compute",
                 .title = "Perplexity against compute",
                 .caption = caption + " Each encoding has a curve for each size.",
                 .x = {.label = "training FLOPs", .log = true, .exponents = true},
                 .y = tokens.y};
  Figure time{.name = "perplexity_by_time",
              .title = "Perplexity against time",
              .caption = compute.caption,
              .x = {.label = "seconds of training and evaluation", .log = true},
              .y = tokens.y};
  for (const GridPoint& size : sizes) {
    const auto curve = [&](std::size_t encoding) {
      return mean_curve(findings, results.cell(size, encoding), validation);
    };
    const auto flops_curve = [&](std::size_t encoding) {
      return by_cost(curve(encoding), results.cell(size, encoding), &Run::flops);
    };
    const std::string panel = results.describe(size, Axis::size);
    const std::string& label = results.level(size, Axis::size);
    add_series(tokens, findings, {.panel = panel, .mark = Mark::curve}, curve);
    add_series(compute, findings, {.mark = Mark::curve, .label = label}, flops_curve);
    if (results.runs()[0].budget.ends_with(" minutes")) {
      add_series(time, findings, {.mark = Mark::curve, .label = label}, [&](std::size_t encoding) {
        return by_cost(curve(encoding), results.cell(size, encoding), &Run::seconds);
      });
    }
  }
  return {tokens, compute, time, rate_figure(findings)};
}

}  // namespace posweep::analysis
