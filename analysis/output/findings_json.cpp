#include "analysis/output/findings_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "analysis/output/forecast_text.h"
#include "analysis/output/format.h"
#include "analysis/output/methods.h"
#include "analysis/output/standings.h"
#include "analysis/output/summary.h"
#include "analysis/tables/cells.h"
#include "support/csv.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxCaveatCases = 1000;

// A model's sample or a folder's name may hold bytes that are not UTF-8, which JSON forbids.
Config json(const std::string& text) { return Config::text(printable(text)); }
Config json(double number) { return Config::number(number); }
Config json(std::size_t count) { return Config::integer(static_cast<std::int64_t>(count)); }
Config json(const Table& table);
Config json(const Series& series);

template <typename First, typename Second>
Config json(const std::pair<First, Second>& pair) {
  return Config::list({json(pair.first), json(pair.second)});
}

template <std::ranges::range Items>
Config json(const Items& items) {
  std::vector<Config> list;
  list.reserve(items.size());
  for (const auto& item : items) {
    list.push_back(json(item));
  }
  return Config::list(std::move(list));
}

Config json(const Table& table) {
  return Config::map({{"caption", json(table.caption)},
                      {"grid", json(table.grid)},
                      {"text_columns", json(table.text_columns)},
                      {"bold", json(table.bold)}});
}

Config json(const Series& series) {
  constexpr std::array kMarks = {"joined points", "points", "curve"};
  return Config::map({{"panel", json(series.panel)},
                      {"name", json(series.name)},
                      {"mark", Config::text(kMarks.at(static_cast<std::size_t>(series.mark)))},
                      {"style", series.style ? json(*series.style) : Config()},
                      {"label", json(series.label)},
                      {"rows", json(series.points.size())}});
}

Config json(const FigureAxis& axis) {
  return Config::map({{"label", json(axis.label)},
                      {"log", Config::flag(axis.log)},
                      {"exponents", Config::flag(axis.exponents)},
                      {"includes", json(axis.includes)},
                      {"names", json(axis.names)}});
}

Config json(const Figure& figure) {
  return Config::map({{"kind", json(figure.kind)},
                      {"title", json(figure.title)},
                      {"caption", json(figure.caption)},
                      {"x", json(figure.x)},
                      {"y", json(figure.y)},
                      {"shared_y", Config::flag(figure.shared_y)},
                      {"margin", json(figure.margin)},
                      {"series", json(figure.series)}});
}

Config json(const Findings& findings, const Answer& answer) {
  return Config::map({{"summary", json(summary_lines(findings, answer))},
                      {"forecast_warnings", json(forecast_warnings(findings))},
                      {"lead", json(answer.lead)},
                      {"winners", json(answer.winners)},
                      {"caveat_names", json(caveat_names(answer.caveats))},
                      {"caveats", json(caveat_lines(answer, 1))},
                      {"caveats_in_full", json(caveat_lines(answer, kMaxCaveatCases))},
                      {"details", json(answer.details)},
                      {"warnings", json(answer.warnings)}});
}

Config tables(const Findings& findings) {
  std::vector<Table> perplexity;
  for (const auto& line : headline_first(findings)) {
    perplexity.push_back(perplexity_table(findings.results, line, findings.headline_slice.axis));
  }
  std::vector<Table> measures;
  for (const GridPoint& dataset : findings.slice(Axis::dataset)) {
    for (const auto make : {subset_table, measure_table, accuracy_table}) {
      measures.push_back(make(findings, dataset));
    }
  }
  std::vector<Config> scaling;
  for (const ScalingFits* group : findings.focal_fits()) {
    scaling.push_back(Config::map({{"fits", json(scaling_table(findings, *group))},
                                   {"no_fit", json(group->fits[0].no_fit)}}));
  }
  const Comparison* headline = findings.headline();
  return Config::map(
      {{"perplexity", json(perplexity)},
       {"forecast", json(forecast_table(findings))},
       {"shortlists", json(shortlist_table(findings))},
       {"wins", json(wins_table(findings))},
       {"gaps", json(gap_table(findings))},
       {"pairs", json(headline != nullptr ? pair_table(findings, *headline) : Table())},
       {"extrapolation", json(extrapolation_table(findings))},
       {"tuning", json(tuning_table(findings))},
       {"noise", json(noise_table(findings))},
       {"scaling", Config::list(scaling)},
       {"compute", json(compute_table(findings))},
       {"exploratory", json(exploratory_table(findings))},
       {"measures", json(measures)},
       {"size_cost", json(size_cost_table(findings))},
       {"encoding_cost", json(encoding_cost_table(findings))},
       {"missing", json(missing_table(findings))}});
}

/// A caption and a text for each encoding, from the largest size that has a sample.
Config samples(const Findings& findings) {
  const auto text_of = [&](const Run* run) { return findings.measurements.of(*run).sample; };
  const std::vector<GridPoint> sizes = findings.slice(Axis::size);
  std::vector<std::pair<std::string, std::string>> found;
  for (const std::size_t encoding : best_first(findings.results, sizes)) {
    for (const GridPoint& size : std::views::reverse(sizes)) {
      const Cell& cell = findings.results.cell(size, encoding);
      const auto run = std::ranges::find_if_not(cell, &std::string::empty, text_of);
      if (run != cell.end()) {
        found.emplace_back(fmt::format("{} at {}, seed {}", findings.name(encoding),
                                       findings.results.describe(size, Axis::size), (*run)->seed),
                           text_of(*run));
        break;
      }
    }
  }
  return json(found);
}

}  // namespace

std::string findings_json(const Findings& findings, const Answer& answer,
                          const std::vector<Figure>& figures) {
  Config by_name = Config::map();
  for (const Figure& figure : figures) {
    by_name.set(figure.name, json(figure));
  }
  // report_files.cpp recognises the file by its first key.
  return Config::map({{"generator", Config::text("posweep")},
                      {"version", Config::integer(1)},
                      {"name", json(findings.sweep_name)},
                      {"axis", Config::text(axis_name(findings.headline_slice.axis))},
                      {"is_loss", Config::flag(findings.results.measure().is_loss())},
                      {"encodings", json(findings.results.encodings())},
                      {"shown_encodings", json(shown_encodings(findings).size())},
                      {"answer", json(findings, answer)},
                      {"tables", tables(findings)},
                      {"figures", by_name},
                      {"samples", samples(findings)},
                      {"setup", json(setup_paragraphs(findings))},
                      {"methods", json(methods_paragraphs(findings))}})
      .json();
}

std::string figure_csv(const Figure& figure) {
  std::string text = csv_line({"x", "y", "low", "high", "panel", "name"});
  for (const Series& series : figure.series) {
    for (const Point& point : series.points) {
      // A point without a range gets one of no width.
      const auto number = [&](double value) {
        return fmt::format("{:.7g}", std::isfinite(value) ? value : point.y);
      };
      text += csv_line({number(point.x), number(point.y), number(point.range.low),
                        number(point.range.high), series.panel, series.name});
    }
  }
  return text;
}

}  // namespace posweep::analysis
