#include "analysis/figures/drawing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "analysis/figures/axes.h"
#include "analysis/output/words.h"
#include "support/config.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/process.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestLabel = 28;

Config label(const std::string& text, std::size_t longest = kLongestLabel) {
  return Config::text(shortened(text, longest));
}

Config describe(const FigureAxis& axis) {
  std::vector<Config> ticks;
  ticks.reserve(axis.ticks.size());
  for (const Tick& tick : axis.ticks) {
    ticks.push_back(Config::list({Config::number(tick.at), label(tick.label)}));
  }
  return Config::map(
      {{"label", label(axis.label, axis.label.size())},
       {"logarithmic", Config::flag(axis.logarithmic)},
       {"range", Config::list({Config::number(axis.range.low), Config::number(axis.range.high)})},
       {"ticks", Config::list(ticks)}});
}

/// Appends the panel's points to `csv`: first a row per tile, then each series' rows.
Config describe(const Panel& panel, const Figure& figure, std::string& csv) {
  const auto add_row = [&](const Point& point, const std::string& name) {
    const auto number = [&](double value) {
      return fmt::format("{:.7g}", std::isfinite(value) ? value : point.y);
    };
    csv += csv_line({number(point.x), number(point.y), number(point.range.low),
                     number(point.range.high), shortened(panel.title, panel.title.size()),
                     shortened(name, name.size())});
  };
  std::vector<Config> tiles;
  for (const Tile& tile : panel.tiles) {
    add_row({tile.x, tile.y}, tile.name);
    tiles.push_back(Config::map({{"name", label(tile.name)},
                                 {"colour", Config::text(tile.colour)},
                                 {"text", label(tile.text)}}));
  }
  std::vector<double> xs;
  std::vector<double> ys = {figure.y.range.low};
  if (figure.margin > 0) {
    ys.insert(ys.end(), {-figure.margin, figure.margin});
  }
  std::vector<Config> all_series;
  for (const Series& series : panel.series) {
    for (const Point& point : series.points) {
      add_row(point, series.name);
      xs.push_back(point.x);
    }
    constexpr std::array kMarks = {"curve", "joined points", "points"};
    all_series.push_back(Config::map(
        {{"name", label(series.name)},
         {"style", series.style ? Config::integer(static_cast<int>(*series.style)) : Config()},
         {"mark", Config::text(kMarks.at(static_cast<std::size_t>(series.mark)))},
         {"rows", Config::integer(std::ssize(series.points))}}));
  }
  for (const Panel& other : figure.panels) {
    for (const Series& series : figure.shared_y ? other.series : panel.series) {
      for (const Point& point : series.points) {
        ys.insert(ys.end(), {point.y, point.range.low, point.range.high});
      }
    }
  }
  std::vector<Config> labels;
  labels.reserve(panel.labels.size());
  for (const auto& [x, y, text] : panel.labels) {
    labels.push_back(Config::list({Config::number(x), Config::number(y), label(text)}));
  }
  return Config::map({{"labels", Config::list(labels)},
                      {"title", label(panel.title, 100)},
                      {"x", describe(fitted_axis(figure.x, xs))},
                      {"y", describe(fitted_axis(figure.y, ys))},
                      {"tiles", Config::list(tiles)},
                      {"series", Config::list(all_series)}});
}

void write_sources(const Figure& figure, const fs::path& folder) {
  std::string csv = csv_line({"x", "y", "low", "high", "panel", "name"});
  std::vector<Config> panels;
  panels.reserve(figure.panels.size());
  for (const Panel& panel : figure.panels) {
    panels.push_back(describe(panel, figure, csv));
  }
  append_to_file(folder / (figure.name + ".csv"), csv);
  append_to_file(folder / (figure.name + ".json"),
                 Config::map({{"margin", Config::number(figure.margin)},
                              {"names_at_ends", Config::flag(figure.names_at_ends)},
                              {"panel_height", Config::number(figure.panel_height)},
                              {"panels", Config::list(panels)}})
                     .json());
}

/// Returns what went wrong, or an empty text.
std::string run_script(const std::vector<std::string>& layouts) {
  try {
    ChildProcess python(python_command(drawing_script(), layouts), {.with_stderr = true});
    const std::string output = python.read_all();
    const std::string failure = python.failure();
    return failure.empty() ? ""
                           : "drawing them with Python's matplotlib failed: " +
                                 (output.empty() ? failure : split(trim(output), '\n').back());
  } catch (const std::system_error& error) {
    return fmt::format("{}; set POSWEEP_PYTHON to a Python with matplotlib", error.what());
  }
}

}  // namespace

std::string draw(std::vector<Figure>& figures, const fs::path& folder) {
  const TemporaryFolder scratch(folder);  // so that each file appears whole
  write_file(folder / "draw.py", drawing_script());
  std::vector<std::string> layouts;
  for (const Figure& figure : figures) {
    if (!figure.panels.empty()) {
      write_sources(figure, scratch.path());
      layouts.push_back(fs::absolute(scratch.path() / (figure.name + ".json")));
    }
  }
  std::string problem = layouts.empty() ? "" : run_script(layouts);
  for (Figure& figure : figures) {
    if (problem.empty() && !figure.panels.empty()) {
      figure.svg = read_file(scratch.path() / (figure.name + ".svg"));
    }
    // An older report's .gp script would no longer fit the data. For the order, see report_files().
    std::array<std::string, 5> suffixes = {".csv", ".json", ".svg", ".pdf", ".gp"};
    if (figure.panels.empty()) {
      std::ranges::reverse(suffixes);
    }
    for (const std::string& suffix : suffixes) {
      const std::string file = figure.name + suffix;
      const bool whole = problem.empty() || suffix == ".json" || suffix == ".csv";
      if (whole && fs::exists(scratch.path() / file)) {
        fs::rename(scratch.path() / file, folder / file);
      } else {
        fs::remove(folder / file);
      }
    }
  }
  return problem;
}

}  // namespace posweep::analysis
