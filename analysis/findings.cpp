#include "analysis/findings.h"

#include <algorithm>
#include <set>

#include "analysis/verdicts/margin.h"
#include "support/numbers.h"

namespace posweep::analysis {

Findings::Findings(std::string title, Results table, Measurements measured, ReportOptions chosen)
    : sweep_name(std::move(title)),
      results(std::move(table)),
      measurements(std::move(measured)),
      options(with_fitting_margin(std::move(chosen), results)),
      headline_slice(choose_headline_slice(results, options.headline)),
      comparisons(compare_all(results, measurements, headline_slice, options)),
      forecasts(forecast_all(results, headline_slice.axis, options)),
      scaling(results.measure().is_loss() ? fit_scaling(results) : Scaling()) {
  const auto& names = results.encodings();
  if (const auto found = std::ranges::find(names, options.baseline); found != names.end()) {
    baseline = static_cast<std::size_t>(found - names.begin());
  }
  std::set<std::int64_t> lengths;
  for (const Run* run : results.runs_at(headline_slice.grid_point())) {
    for (const Metric& row : measurements.of(*run).metrics) {
      if (row.metric == "loss" &&
          row.eval_len >= parse_integer(results.level(run->grid_point, Axis::seq_len))) {
        lengths.insert(row.eval_len);
      }
    }
  }
  for (const std::int64_t length : lengths.size() > 1 ? lengths : std::set<std::int64_t>()) {
    by_window.push_back(
        measurements.rescore(results, {.eval_len = length, .prefers_long_context = true}));
  }
}

const Comparison* Findings::headline() const {
  return !comparisons.empty() && comparisons[0].headline ? comparisons.data() : nullptr;
}

const Forecast* Findings::forecast() const {
  const auto found = std::ranges::find_if(forecasts.ladders, [&](const Forecast& ladder) {
    return std::ranges::count(ladder.line, headline_slice.grid_point()) > 0;
  });
  return found == forecasts.ladders.end() ? nullptr : &*found;
}

std::vector<GridPoint> Findings::slice(Axis axis, GridPoint through) const {
  std::vector<GridPoint> line;
  for (through[axis] = 0; through[axis] < results.levels(axis).size(); ++through[axis]) {
    if (results.has(through)) {
      line.push_back(through);
    }
  }
  return line;
}

std::vector<const ScalingFits*> Findings::focal_fits() const {
  std::vector<const ScalingFits*> found;
  for (const ScalingFits& group : scaling.groups) {
    const auto same = [&](Axis axis) {
      return axis == Axis::size || (axis == Axis::budget && group.joint) ||
             group.grid_point[axis] == headline_slice.grid_point()[axis];
    };
    if (std::ranges::all_of(kAxes, same)) {
      found.push_back(&group);
    }
  }
  return found;
}

}  // namespace posweep::analysis
