#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analysis/figures/axes.h"
#include "analysis/figures/gnuplot.h"
#include "analysis/output/words.h"
#include "support/csv.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

// Okabe and Ito's colours, without the yellow that is faint on white. Seven colours and five dashes
// repeat together only after kMostStyles.
constexpr std::array kColours = {"#0072B2", "#D55E00", "#009E73", "#CC79A7",
                                 "#E69F00", "#56B4E9", "#000000"};
constexpr std::array kDashes = {"solid", "(10,5)", "(2,4)", "(12,4,2,4)", "(20,6)"};
constexpr std::array kSymbols = {7, 5, 9, 13, 11, 6, 4, 8, 12, 10};
static_assert(kColours.size() * kDashes.size() == kMostStyles);

// In pixels.
constexpr double kWidth = 760;
constexpr double kCharacter = 7;
constexpr double kLine = 19;
constexpr double kLegendSample = 46;
constexpr std::size_t kLongestLabel = 28;

/// In single quotes gnuplot expands nothing. Its SVG driver lets "&#" through as markup, so a word
/// joiner goes between the two.
std::string literal(const std::string& text) {
  std::string quoted = "'";
  for (const char c : shortened(text, text.size())) {
    quoted += c == '#' && quoted.ends_with('&') ? "\u2060" : "";
    quoted.append(c == '\'' ? 2 : 1, c);
  }
  // A literal that starts with a doubled quote would read as an empty one.
  return (text.starts_with('\'') ? "' " + quoted.substr(1) : quoted) + "'";
}

double width_of(const std::string& name) {
  return kCharacter * static_cast<double>(std::min(name.size(), kLongestLabel));
}

double widest(const std::vector<Tick>& ticks) {
  double width = 0;
  for (const Tick& tick : ticks) {
    width = std::max(width, width_of(tick.label));
  }
  return width;
}

std::string colour_of(const Series& series) {
  return series.style ? kColours.at(*series.style % kColours.size()) : "#888888";
}

std::string pen_of(const Series& series) {
  return fmt::format("lc rgb '{}' lw 1.6 dt {}", colour_of(series),
                     kDashes.at(series.style.value_or(0) % kDashes.size()));
}

std::string symbol_of(const Series& series) {
  return fmt::format("pt {} ps 0.6", kSymbols.at(series.style.value_or(0) % kSymbols.size()));
}

struct LegendEntry {
  std::string name;
  const Series* series = nullptr;
  std::string fill;
};

std::vector<LegendEntry> legend_of(const Figure& figure) {
  std::vector<LegendEntry> entries;
  const auto add = [&](LegendEntry entry) {
    if (!figure.names_at_ends &&
        std::ranges::find(entries, entry.name, &LegendEntry::name) == entries.end()) {
      entries.push_back(std::move(entry));
    }
  };
  for (const Panel& panel : figure.panels) {
    for (const Series& series : panel.series) {
      add({.name = series.name, .series = &series});
    }
    for (const Tile& tile : panel.tiles) {
      add({.name = tile.name, .fill = tile.colour});
    }
  }
  return entries;
}

class ScriptWriter {
 public:
  explicit ScriptWriter(const Figure& figure) : figure_(figure), legend_(legend_of(figure)) {
    const std::size_t panels = figure.panels.size();
    columns_ = panels == 4 ? 2 : std::min<std::size_t>(panels, 3);
    for (const LegendEntry& entry : legend_) {
      entry_width_ = std::max(entry_width_, kLegendSample + width_of(entry.name) + 14);
    }
    legend_columns_ =
        std::clamp<std::size_t>(legend_.size(), 1, static_cast<std::size_t>(kWidth / entry_width_));
    left_ = std::max(70.0, widest(figure.y.ticks) + 20);
    right_ = 14;
    for (const Series& series : figure.panels[0].series) {
      right_ = std::max(right_, figure.names_at_ends ? width_of(series.name) + 14 : 0);
    }
    const double room = cell_width() - left_ - right_;
    upright_ticks_ =
        (widest(figure.x.ticks) + 6) * static_cast<double>(figure.x.ticks.size()) > room;
    below_ = (upright_ticks_ ? widest(figure.x.ticks) : kLine) + (figure.x.label.empty() ? 18 : 44);
    plot_height_ = figure.panel_height > 0 ? figure.panel_height : (panels > 1 ? 200 : 320);
    above_ = figure.panels[0].title.empty() ? 12 : 30;
    const auto rows = [](std::size_t items, std::size_t columns) {
      return std::ceil(static_cast<double>(items) / static_cast<double>(columns));
    };
    legend_top_ = rows(panels, columns_) * (above_ + plot_height_ + below_);
    height_ = legend_top_ + (rows(legend_.size(), legend_columns_) * kLine) + 6;
  }

  FigureSource write() {
    source_.data = csv_line({"x", "y", "low", "high", "panel", "name"});
    put(R"(# Draws {0}.svg and {0}.pdf from {0}.csv: run `gnuplot {0}.gp` in this folder.
reset
set encoding utf8
if (exists("as_pdf")) {{
  set terminal pdfcairo noenhanced size {3:.2f}in,{4:.2f}in font 'Arial,13' lw 1.5
  set output '{0}.pdf'
}} else {{
  set terminal svg noenhanced size {1:.0f},{2:.0f} font 'Arial,13' background 'white'
  set output '{0}.svg'
}}
set datafile separator comma
unset key
set tics out nomirror scale 0.5
set xtics offset 0,0.3
set multiplot)",
        figure_.name, kWidth, height_, kWidth / 110, height_ / 110);
    legend();
    for (std::size_t index = 0; index < figure_.panels.size(); ++index) {
      panel(index);
    }
    put(R"(
unset multiplot
unset output
if (!exists("as_pdf") && strstrt(GPVAL_TERMINALS, "pdfcairo") > 0) {{
  as_pdf = 1
  load '{}.gp'
  undefine as_pdf
}})",
        figure_.name);
    return source_;
  }

 private:
  template <typename... Values>
  void put(fmt::format_string<Values...> line, Values&&... values) {
    source_.script += fmt::format(line, std::forward<Values>(values)...) + "\n";
  }

  double cell_width() const { return kWidth / static_cast<double>(columns_); }

  /// From pixels off the top left corner.
  std::string screen(double x, double y) const {
    return fmt::format("screen {:.4f},{:.4f}", x / kWidth, 1 - (y / height_));
  }

  void legend() {
    const double left = (kWidth - (static_cast<double>(legend_columns_) * entry_width_)) / 2;
    for (std::size_t i = 0; i < legend_.size(); ++i) {
      const auto& [name, series, fill] = legend_[i];
      const std::size_t row = i / legend_columns_;
      const double x = left + (static_cast<double>(i % legend_columns_) * entry_width_) + 4;
      const double y = legend_top_ + ((static_cast<double>(row) + 0.5) * kLine);
      if (series == nullptr) {
        put("set object rect from {} to {} fc rgb '{}' fs solid noborder noclip",
            screen(x + 22, y - 7), screen(x + 36, y + 7), fill);
      } else {
        put("set arrow from {} to {} nohead {}", screen(x, y), screen(x + 36, y), pen_of(*series));
        if (series->mark != Mark::curve) {
          put("set label '' at {} point {} lc rgb '{}'", screen(x + 18, y), symbol_of(*series),
              colour_of(*series));
        }
      }
      put("set label {} at {}", literal(shortened(name, kLongestLabel)), screen(x + 42, y));
    }
  }

  void axis(char letter, const FigureAxis& fitted) {
    std::vector<std::string> ticks;
    for (const Tick& tick : fitted.ticks) {
      // A tick's label is a format.
      const std::string label = join(split(shortened(tick.label, kLongestLabel), '%'), "%%");
      ticks.push_back(fmt::format("{} {:e}", literal(label), tick.at));
    }
    put("set {}range [{:e}:{:e}]", letter, fitted.range.low, fitted.range.high);
    if (fitted.logarithmic) {
      put("set logscale {}", letter);
    }
    put("set {}tics {}({})", letter, letter == 'x' && upright_ticks_ ? "rotate by 90 right " : "",
        join(ticks, ", "));
  }

  void panel(std::size_t index) {
    const Panel& drawn = figure_.panels[index];
    std::vector<double> xs;
    std::vector<double> ys = {figure_.y.range.low};
    for (const Series& series : drawn.series) {
      for (const Point& point : series.points) {
        xs.push_back(point.x);
        ys.insert(ys.end(), {point.y, point.range.low, point.range.high});
      }
    }
    if (figure_.margin > 0) {
      ys.insert(ys.end(), {-figure_.margin, figure_.margin});
    }
    const std::size_t row = index / columns_;
    const double left = static_cast<double>(index % columns_) * cell_width();
    const double top = (static_cast<double>(row) * (above_ + plot_height_ + below_)) + above_;
    put("\nset lmargin at screen {:.4f}; set rmargin at screen {:.4f}", (left + left_) / kWidth,
        (left + cell_width() - right_) / kWidth);
    put("set tmargin at screen {:.4f}; set bmargin at screen {:.4f}", 1 - (top / height_),
        1 - ((top + plot_height_) / height_));
    // Labels go at fixed places, as gnuplot's own would leave the room that is planned for them.
    const double centre = left + ((left_ + cell_width() - right_) / 2);
    put("set label {} at {} center", literal(shortened(drawn.title, 100 / columns_)),
        screen(centre, top - 12));
    put("set label {} at {} center", literal(figure_.x.label),
        screen(centre, top + plot_height_ + below_ - 18));
    if (index % columns_ == 0) {
      put("set label {} at {} center rotate by 90", literal(figure_.y.label),
          screen(left + 10, top + (plot_height_ / 2)));
    }
    axis('x', fitted_axis(figure_.x, xs));
    axis('y', fitted_axis(figure_.y, ys));
    put("{}", drawn.tiles.empty() ? "set border 3; set grid ytics lc rgb '#e4e4e4' lt 1 lw 0.5"
                                  : "unset border; set tics scale 0");
    if (figure_.margin > 0) {
      put("set object rect from graph 0, first {:e} to graph 1, first {:e} behind "
          "fc rgb '#ececec' fs solid noborder",
          -figure_.margin, figure_.margin);
    }
    tiles(drawn);
    plot(drawn);
    put("unset label; unset arrow; unset object");
  }

  void add_row(const Point& point, const Panel& drawn, const std::string& name) {
    const auto number = [&](double value) {
      return fmt::format("{:.7g}", std::isfinite(value) ? value : point.y);
    };
    source_.data += csv_line({number(point.x), number(point.y), number(point.range.low),
                              number(point.range.high), shortened(drawn.title, drawn.title.size()),
                              shortened(name, name.size())});
    ++rows_;
  }

  void tiles(const Panel& drawn) {
    for (const Tile& tile : drawn.tiles) {
      add_row({tile.x, tile.y}, drawn, tile.name);
      put("set object rect from {:g},{:g} to {:g},{:g} fc rgb '{}' fs solid border lc rgb 'white'",
          tile.x - 0.5, tile.y - 0.5, tile.x + 0.5, tile.y + 0.5, tile.colour);
      put("set label {} at {:g},{:g} center front", literal(tile.text), tile.x, tile.y);
    }
  }

  void plot(const Panel& drawn) {
    std::vector<std::string> behind = {"NaN"};
    std::vector<std::string> front;
    for (const Series& series : drawn.series) {
      const std::string rows = fmt::format("'{}.csv' skip 1 every ::{}::{} using", figure_.name,
                                           rows_, rows_ + series.points.size() - 1);
      for (const Point& point : series.points) {
        add_row(point, drawn, series.name);
      }
      const bool ranged = std::ranges::any_of(
          series.points, [](const Point& point) { return std::isfinite(point.range.low); });
      if (ranged) {
        behind.push_back(
            fmt::format("{} {} lc rgb '{}'", rows,
                        series.mark == Mark::curve
                            ? "1:3:4 with filledcurves fs transparent solid 0.18 noborder"
                            : "1:3:(0):($4-$3) with vectors nohead lw 1.2",
                        colour_of(series)));
      }
      front.push_back(series.mark == Mark::curve
                          ? fmt::format("{} 1:2 with lines {}", rows, pen_of(series))
                          : fmt::format("{} 1:2 with {} {} {}", rows,
                                        series.mark == Mark::points ? "points" : "linespoints",
                                        pen_of(series), symbol_of(series)));
      if (figure_.names_at_ends && series.points.back().x == figure_.x.ticks.back().at) {
        put("set label {} at {:e},{:e} offset 1,0", literal(shortened(series.name, kLongestLabel)),
            series.points.back().x, series.points.back().y);
      }
    }
    behind.insert(behind.end(), front.begin(), front.end());
    put("plot {}", join(behind, ", \\\n  "));
  }

  const Figure& figure_;
  std::vector<LegendEntry> legend_;
  FigureSource source_;
  std::size_t rows_ = 0;  // of data so far
  std::size_t columns_ = 1;
  std::size_t legend_columns_ = 1;
  bool upright_ticks_ = false;
  double entry_width_ = kLegendSample;
  double left_ = 0;
  double right_ = 0;
  double above_ = 0;
  double below_ = 0;
  double plot_height_ = 0;
  double legend_top_ = 0;
  double height_ = 0;
};

}  // namespace

FigureSource source_of(const Figure& figure) { return ScriptWriter(figure).write(); }

}  // namespace posweep::analysis
