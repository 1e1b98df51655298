#pragma once

#include <optional>
#include <vector>

#include "analysis/tables/measurements.h"
#include "analysis/verdicts/agreement.h"
#include "analysis/verdicts/caveats.h"
#include "analysis/verdicts/verdicts.h"

namespace posweep::analysis {

struct Comparison {
  Span span;
  bool headline = false;
  std::vector<PairVerdict> pairs;
  std::vector<Caveats> caveats;  // by pair
  Agreement agreement;
  Ranking ranking_from;
  Ranking ranking_to;
  /// At the last end, the first end's winner minus the best.
  Estimate loss_given_up;

  /// Where the last end has too few seeds: the last size that has enough. `indicative` then
  /// matches `pairs` one for one, if the last end has any result.
  std::optional<Place> replicated;
  std::vector<PairVerdict> indicative;
  /// Along seq_len, `pairs` again with every run scored at the shortest length; or empty.
  std::vector<PairVerdict> common_window;
};

/// The places that the report's answer and figures are about.
struct Focus {
  Axis axis = Axis::size;
  std::vector<Place> line;
  std::optional<Span> headline;  // nothing where no two places fit the options

  const Place& place() const { return headline ? headline->to : line.back(); }
};

/// Depends on which runs the table lists, never on their results.
Focus choose_focus(const Results& results, const Headline& wanted);

/// Along every line of every axis, from each level to the last; the headline first.
std::vector<Comparison> compare_all(const Results& results, const Measurements& measurements,
                                    const Focus& focus, const ReportOptions& options);

}  // namespace posweep::analysis
