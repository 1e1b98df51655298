#pragma once

#include <optional>
#include <vector>

#include "analysis/tables/measurements.h"
#include "analysis/verdicts/agreement.h"
#include "analysis/verdicts/caveats.h"
#include "analysis/verdicts/verdicts.h"

namespace posweep::analysis {

struct Comparison {
  LevelPair level_pair;
  bool headline = false;
  std::vector<PairVerdict> pairs;
  std::vector<Caveats> caveats;  // by pair
  Agreement agreement;
  Ranking ranking_from;
  Ranking ranking_to;
  /// How far the first level's winner trails the best encoding at the last level.
  Estimate loss_given_up;

  /// If the last size has too few seeds, this is the last size that has enough.
  std::optional<GridPoint> replicated;
  /// In a comparison of lengths, `pairs` again with every run scored at the shortest length.
  /// Otherwise it is empty.
  std::vector<PairVerdict> common_window;
};

/// The slice of the grid that the report's answer and figures are about.
struct HeadlineSlice {
  Axis axis = Axis::size;
  std::vector<GridPoint> line;
  std::optional<LevelPair> headline;  // This is unset if no two grid points fit the options.

  const GridPoint& grid_point() const { return headline ? headline->to : line.back(); }
};

/// The choice depends only on which runs the table lists, so results cannot bias it.
HeadlineSlice choose_headline_slice(const Results& results, const Headline& wanted);

/// Compares each level with the last, in every slice along every axis. The headline comes first.
std::vector<Comparison> compare_all(const Results& results, const Measurements& measurements,
                                    const HeadlineSlice& headline_slice,
                                    const ReportOptions& options);

}  // namespace posweep::analysis
