#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/figures/figures.h"
#include "analysis/output/words.h"
#include "analysis/tuning/record.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxPanels = 6;
constexpr std::size_t kMaxPoints = 60;
/// The start of training is left out: its perplexity would flatten all the rest.
constexpr double kSkippedShare = 0.15;

class Curves {
 public:
  explicit Curves(const Findings& findings)
      : findings_(findings), line_(spread_out(findings.line_along(Axis::size), kMaxPanels)) {
    for (const Place& place : line_) {
      for (const Run* run : findings.results.runs_at(place)) {
        const RunMeasurements& measured = findings.measurements.of(*run);
        validation_ = validation_ || measured.valid.size() >= 3;
        limit_ = std::max(limit_, measured.valid_limit);
      }
    }
  }

  Figure against_tokens() const {
    Figure figure = frame("perplexity_by_tokens", "Perplexity against tokens");
    figure.x.label = "training tokens";
    figure.shared_y = true;
    for (const Place& place : line_) {
      Panel panel{.title = findings_.results.describe(place, Axis::size)};
      add_series(panel, findings_, Mark::curve, [&](std::size_t encoding) {
        return points_of(findings_.results.cell(place, encoding));
      });
      add_panel(figure, panel);
    }
    return figure;
  }

  Figure against_compute() const {
    Figure figure = frame("perplexity_by_compute", "Perplexity against compute");
    figure.caption += " Each encoding has a curve for each size.";
    figure.x = {.label = "training FLOPs", .logarithmic = true, .exponents = true};
    Panel panel;
    for (const Place& place : line_) {
      Label label{.text = findings_.results.level(place, Axis::size)};
      add_series(panel, findings_, Mark::curve, [&](std::size_t encoding) {
        const Cell& cell = findings_.results.cell(place, encoding);
        const auto done = std::ranges::find(cell, Outcome::done, &Run::outcome);
        const bool known = done != cell.end() && (*done)->flops > 0;
        std::vector<Point> points = known ? points_of(cell) : std::vector<Point>();
        for (Point& point : points) {
          point.x *= (*done)->flops_per_token();
          label = point.y > label.y ? Label{point.x, point.y, label.text} : label;
        }
        return points;
      });
      if (label.y > 0 && std::isfinite(label.y)) {
        panel.labels.push_back(label);
      }
    }
    add_panel(figure, panel);
    return figure;
  }

 private:
  Figure frame(const char* name, const char* title) const {
    const char* split = validation_ ? "Validation" : "Training";
    const std::string sample =
        validation_ && limit_ > 0
            ? fmt::format(
                  " Its points are scored on a sample of at most {} tokens, so a curve may end "
                  "apart from the tables, which give the final evaluation.",
                  limit_)
            : "";
    return {
        .name = name,
        .title = title,
        .caption = fmt::format("{} perplexity{}: the mean over seeds, in a band of one standard "
                               "deviation. The first {:.0f}% of training is left out.{}",
                               split, context_of(findings_.results, line_[0], Axis::size),
                               100 * kSkippedShare, sample),
        .y = {.label = "perplexity", .logarithmic = true}};
  }

  /// Over the finished seeds, or else the running ones, at the tokens that all of them have
  /// reached.
  std::vector<Point> points_of(const Cell& cell) const {
    const Outcome wanted = count_of(cell, Outcome::done) > 0 ? Outcome::done : Outcome::unfinished;
    std::map<double, std::vector<double>> by_tokens;
    std::size_t seeds = 0;
    for (const Run* run : cell) {
      const RunMeasurements& measured = findings_.measurements.of(*run);
      const Curve& curve = validation_ ? measured.valid : measured.train;
      if (run->outcome == wanted && !curve.empty()) {
        ++seeds;
        for (const auto& [tokens, loss] : curve) {
          by_tokens[tokens].push_back(loss);
        }
      }
    }
    std::erase_if(by_tokens, [&](const auto& entry) { return entry.second.size() < seeds; });
    std::vector<Point> points;
    const std::size_t stride = (by_tokens.size() / kMaxPoints) + 1;
    std::size_t left = by_tokens.size();
    for (const auto& [tokens, values] : by_tokens) {
      if (--left % stride == 0 && tokens > kSkippedShare * by_tokens.rbegin()->first) {
        points.push_back(mean_point(tokens, values, true));
      }
    }
    return points.size() > 1 ? points : std::vector<Point>();
  }

  const Findings& findings_;
  std::vector<Place> line_;
  bool validation_ = false;  // else there is too little of it for a curve
  std::int64_t limit_ = 0;
};

Figure rate_figure(const Findings& findings) {
  constexpr double kMaxExcess = 0.5;  // a run that blew up would flatten all the rest
  const Results& results = findings.results;
  Figure figure{.name = "loss_by_rate",
                .title = "Loss by learning rate",
                .caption = fmt::format("The tuning runs' validation loss, without those that "
                                       "diverged or ended {} nats above their encoding's best. The "
                                       "table has the rates that were chosen.",
                                       kMaxExcess),
                .x = {.label = "peak learning rate", .logarithmic = true},
                .y = {.label = "loss (nats per token)"}};
  if (!results.measure().is_loss() && !results.notes().columns.empty()) {
    return figure;  // someone else's table, of which no loss was read
  }
  std::map<Place, Place> seen_from;  // where rates were tuned, and a place that took them
  for (const Place& place : spread_out(findings.focus.line, kMaxPanels)) {
    for (const std::size_t encoding : shown_encodings(findings)) {
      if (const Cell& trials = results.trials(place, encoding); !trials.empty()) {
        seen_from.emplace(trials[0]->place, place);
      }
    }
  }
  for (const auto& [where, place] : seen_from) {
    Panel panel{.title = results.describe(where, findings.focus.axis)};
    add_series(panel, findings, Mark::joined_points, [&](std::size_t encoding) {
      const auto tuning = tuning_of(results, place, encoding);
      std::vector<Point> points;
      if (tuning && tuning->place == where && tuning->by_rate.size() > 1) {
        const double best = std::ranges::min(std::views::values(tuning->by_rate));
        for (const auto& [rate, loss] : tuning->by_rate) {
          points.push_back({rate, loss < best + kMaxExcess ? loss : kUnknown});
        }
      }
      return points;
    });
    add_panel(figure, panel);
  }
  return figure;
}

}  // namespace

std::vector<Figure> curve_figures(const Findings& findings) {
  const Curves curves(findings);
  return {curves.against_tokens(), curves.against_compute(), rate_figure(findings)};
}

}  // namespace posweep::analysis
