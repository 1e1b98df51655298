#pragma once

#include <functional>
#include <vector>

#include "analysis/figures/figure.h"
#include "analysis/findings.h"

namespace posweep::analysis {

/// The encodings that figures show, in the table's order; an index here is a style. Where there are
/// too many, the best at the focus.
std::vector<std::size_t> shown_encodings(const Findings& findings);

/// Adds a series for each shown encoding that has points; those that cannot be drawn are dropped.
void add_series(Panel& panel, const Findings& findings, Mark mark,
                const std::function<std::vector<Point>(std::size_t encoding)>& points_of);
/// Unless it is empty.
void add_panel(Figure& figure, Panel panel);

/// At most `limit` places, evenly spread, with the first and the last.
std::vector<Place> spread_out(const std::vector<Place>& line, std::size_t limit);

/// The mean, with one standard deviation on either side. Where `exponentiate`, of losses, and
/// turned into perplexities.
Point mean_point(double x, const std::vector<double>& values, bool exponentiate);

// Each of these always returns its figures, without panels where the data is lacking.

/// Gaps to the baseline, ranks, the pair matrix and scaling fits.
std::vector<Figure> verdict_figures(const Findings& findings);
/// Perplexity against tokens and against compute, and loss by rate.
std::vector<Figure> curve_figures(const Findings& findings);
/// Attention and bias by distance.
std::vector<Figure> distance_figures(const Findings& findings);
/// What metrics.csv has of the analyses of position.
std::vector<Figure> position_figures(const Findings& findings);

}  // namespace posweep::analysis
