#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "analysis/forecast/forecast.h"
#include "analysis/scaling/fits.h"
#include "analysis/verdicts/comparisons.h"

namespace posweep::analysis {

/// All that a report says, before it is put into words, tables and figures.
struct Findings {
  Findings(std::string title, Results table, Measurements measured, ReportOptions chosen);

  /// The comparison that the answer rests on, or null if there is nothing to compare.
  const Comparison* headline() const;
  /// The forecast for the ladder that the headline lies on, or null if there is none.
  const Forecast* forecast() const;
  /// The grid points with runs that differ only in `axis` from the headline's, or from `through`.
  std::vector<GridPoint> slice(Axis axis) const { return slice(axis, headline_slice.grid_point()); }
  std::vector<GridPoint> slice(Axis axis, GridPoint through) const;
  /// The scaling fits across the headline's sizes: by size alone, jointly with tokens, or both.
  std::vector<const ScalingFits*> focal_fits() const;
  const std::string& name(std::size_t encoding) const { return results.encodings()[encoding]; }

  std::string sweep_name;
  /// Where `posweep run` can go on with the sweep. It is empty for a table.
  std::filesystem::path sweep_folder;
  Results results;
  Measurements measurements;
  ReportOptions options;
  std::size_t baseline = 0;
  HeadlineSlice headline_slice;
  std::vector<Comparison> comparisons;
  Forecasts forecasts;
  Scaling scaling;
  /// The results scored at the headline's training length and at each longer window. This is empty
  /// if no longer window was evaluated.
  std::vector<Results> by_window;
};

}  // namespace posweep::analysis
