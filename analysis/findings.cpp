#include "analysis/findings.h"

#include <algorithm>

namespace posweep::analysis {

Findings::Findings(std::string title, Results table, Measurements measured, ReportOptions chosen)
    : sweep_name(std::move(title)),
      results(std::move(table)),
      measurements(std::move(measured)),
      options(std::move(chosen)),
      focus(choose_focus(results, options.headline)),
      comparisons(compare_all(results, measurements, focus, options)),
      scaling(fit_scaling(results)) {
  const auto& names = results.encodings();
  if (const auto found = std::ranges::find(names, options.baseline); found != names.end()) {
    baseline = static_cast<std::size_t>(found - names.begin());
  }
}

const Comparison* Findings::headline() const {
  return !comparisons.empty() && comparisons[0].headline ? comparisons.data() : nullptr;
}

std::vector<Place> Findings::line_along(Axis axis, Place through) const {
  std::vector<Place> line;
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
             group.place[axis] == focus.place()[axis];
    };
    if (std::ranges::all_of(kAxes, same)) {
      found.push_back(&group);
    }
  }
  return found;
}

}  // namespace posweep::analysis
