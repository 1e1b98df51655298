#pragma once

#include <string>
#include <vector>

#include "analysis/scaling/fits.h"
#include "analysis/verdicts/comparisons.h"

namespace posweep::analysis {

/// All that a report says, before it is put into words, tables and figures.
struct Findings {
  Findings(std::string title, Results table, Measurements measured, ReportOptions chosen);

  /// Null where there is nothing to compare.
  const Comparison* headline() const;
  /// The line along `axis` through the focus, or through another place.
  std::vector<Place> line_along(Axis axis) const { return line_along(axis, focus.place()); }
  std::vector<Place> line_along(Axis axis, Place through) const;
  /// The fits to that line of sizes: by size alone, jointly with tokens, or both.
  std::vector<const ScalingFits*> focal_fits() const;
  const std::string& name(std::size_t encoding) const { return results.encodings()[encoding]; }

  std::string sweep_name;
  Results results;
  Measurements measurements;
  ReportOptions options;
  std::size_t baseline = 0;
  Focus focus;
  std::vector<Comparison> comparisons;
  Scaling scaling;
  /// The loss at the focus's own length and at each longer window; empty without a longer one.
  std::vector<Results> by_window;
};

}  // namespace posweep::analysis
