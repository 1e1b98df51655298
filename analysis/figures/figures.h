#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings.h"

// What each figure shows: its points, in the data's own units, and the words that explain them.
// python/posweep/rendering/draw.py decides how it looks.

namespace posweep::analysis {

/// draw.py has this many combinations of colour and dash, so figures show no more encodings.
inline constexpr std::size_t kMaxStyles = 35;

struct Point {
  double x = 0;
  double y = 0;
  Interval range;  // The ends of its error bar or band, which are NaN if it has none.
};

enum class Mark : std::uint8_t { joined_points, points, curve };

struct Series {
  std::string panel;  // Consecutive series with the same title here share a panel.
  std::string name;
  Mark mark = Mark::joined_points;
  std::optional<std::size_t> style;  // This picks colour, dash and symbol. Without it, it is grey.
  std::string label;                 // It is written once, above all the series that have it.
  std::vector<Point> points;
};

struct FigureAxis {
  std::string label;
  bool log = false;
  bool exponents = false;               // Ticks then read 2e11, not 200B.
  std::vector<double> includes;         // The axis reaches these values, whatever the points.
  std::map<double, std::string> names;  // If there are any, they are the only ticks.
};

/// A figure without series is left out of the report.
struct Figure {
  std::string name;            // Its files have this name, which report_files.cpp must list.
  std::string kind = "lines";  // draw.py also knows "gaps", "forecast", "ranks" and "pairs".
  std::string title;
  std::string caption;
  FigureAxis x;
  FigureAxis y;
  bool shared_y = false;  // All panels then have the same range.
  double margin = 0;      // A figure of gaps is shaded from -margin to margin.
  std::vector<Series> series;
};

/// Every figure that a report can have, including those for which these findings have no data.
std::vector<Figure> all_figures(const Findings& findings);
Figure forecast_figure(const Findings& findings);
std::vector<Figure> verdict_figures(const Findings& findings);
std::vector<Figure> curve_figures(const Findings& findings);
std::vector<Figure> position_figures(const Findings& findings);
std::vector<Figure> distance_figures(const Findings& findings);

/// The encodings that figures show, in the table's order. If there are too many, the best are kept.
std::vector<std::size_t> shown_encodings(const Findings& findings);

/// Adds a copy of `series` for each shown encoding, with that encoding's name, style and points.
/// Points that are not finite are dropped, and so is a series that has no others.
void add_series(Figure& figure, const Findings& findings, Series series,
                const std::function<std::vector<Point>(std::size_t encoding)>& points_of);

/// At most `limit` evenly spaced entries of `line`, including its first and last.
std::vector<GridPoint> evenly_spaced(const std::vector<GridPoint>& line, std::size_t limit);

/// For each x, the values of all seeds.
using SeedValues = std::map<double, std::vector<double>>;

enum class Summary : std::uint8_t {
  mean,        // The range is one standard deviation on either side.
  perplexity,  // The mean and range are taken of losses, and then exponentiated.
  median,      // The range runs from the lowest seed to the highest.
};

std::vector<Point> summarise(const SeedValues& values, Summary summary);

}  // namespace posweep::analysis
