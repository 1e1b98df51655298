#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/statistics/estimate.h"

namespace posweep::analysis {

struct Point {
  double x = 0;
  double y = 0;
  Interval range;  // of its bar or band; may be unknown
};

enum class Mark : std::uint8_t {
  curve,          // a line, in a band
  joined_points,  // with bars
  points,         // with bars
};

struct Series {
  /// Picks colour, dash and symbol. Nothing gives the grey of a control.
  std::optional<std::size_t> style;
  std::string name;
  Mark mark = Mark::joined_points;
  std::vector<Point> points;
};

/// A filled square of side 1.
struct Tile {
  double x = 0;
  double y = 0;
  std::string colour;
  std::string text;
  std::string name;  // in the legend
};

/// Text beside a point.
struct Label {
  double x = 0;
  double y = 0;
  std::string text;
};

struct Panel {
  std::string title;
  std::vector<Series> series;
  std::vector<Tile> tiles;
  std::vector<Label> labels;
};

struct Tick {
  double at = 0;
  std::string label;
};

struct FigureAxis {
  std::string label;
  bool logarithmic = false;
  std::vector<Tick> ticks;  // by default, round numbers
  Interval range;           // an unknown end fits each panel's points; may run backwards
  bool exponents = false;   // ticks read 2e11, not 200B
};

/// What to draw, in the data's own units. A figure without panels is not drawn.
struct Figure {
  std::string name;  // of its files
  std::string title;
  std::string caption;
  FigureAxis x;
  FigureAxis y;
  std::vector<Panel> panels;
  double margin = 0;           // shades from -margin to margin
  bool names_at_ends = false;  // instead of a legend
  bool shared_y = false;       // one range for all panels
  double panel_height = 0;     // in pixels; 0 suits most
  std::string svg;             // once drawn
};

}  // namespace posweep::analysis
