#include "analysis/output/html.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/figures/drawing.h"
#include "analysis/output/standings.h"
#include "analysis/output/words.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxRows = 1000;
constexpr std::size_t kMaxOpenRows = 30;
constexpr std::size_t kMaxOpenTables = 4;

constexpr const char* kStyle = R"(
body { font: 16px/1.5 Arial, Helvetica, sans-serif; color: #1b1b1b; background: white;
       max-width: 66rem; margin: 1.2rem auto; padding: 0 1.2rem; }
h1 { font-size: 1.7rem; overflow-wrap: anywhere; }
h2 { font-size: 1.25rem; margin-top: 2.6rem; border-bottom: 1px solid #ccc; break-after: avoid; }
.lead { font-size: 1.15rem; font-weight: bold; padding: .8rem 1rem; background: #eef5fa;
        border-left: 4px solid #0072b2; }
.lead p { font-size: 1rem; font-weight: normal; margin: .4rem 0 0; }
.first { display: flex; flex-wrap: wrap; gap: 0 1.2rem; align-items: flex-start; }
.first figure { flex: 3 1 30rem; margin: .8rem 0; }
.first > div { flex: 2 1 18rem; font-size: .9rem; }
nav { margin: .6rem 0; }
nav a { color: #0072b2; margin-right: 1rem; white-space: nowrap; display: inline-block; }
.best { font-weight: bold; }
.warning { padding: .4rem 1rem; background: #fdf3e3; border-left: 4px solid #e69f00; }
li { margin: .2rem 0; }
figure { margin: 1.8rem 0; break-inside: avoid; }
figure svg { display: block; width: 100%; max-width: 820px; height: auto; margin: auto; }
figcaption, .note { font-size: .9rem; color: #444; margin: .4rem 0; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums;
        border-block: 2px solid #333; min-width: 60%; }
th { border-bottom: 1px solid #333; vertical-align: bottom; }
th, td { padding: .22rem .55rem; text-align: right; }
td { white-space: nowrap; vertical-align: top; }
.text { text-align: left; }
.long { white-space: normal; min-width: 11rem; }
tbody tr:nth-child(even) { background: #f6f6f6; }
summary { cursor: pointer; color: #0072b2; margin: .8rem 0; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #f6f6f6; padding: .6rem; }
)";

std::string escaped(std::string_view text) {
  static const std::map<char, std::string_view> kEntities = {
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}};
  std::string safe;
  for (const char& c : text) {
    const auto entity = kEntities.find(c);
    safe += entity == kEntities.end() ? std::string_view(&c, 1) : entity->second;
  }
  return safe;
}

std::string element(std::string_view tag, std::string_view text, std::string_view style = {}) {
  return fmt::format("<{0}{1}>{2}</{0}>\n", tag,
                     style.empty() ? "" : fmt::format(" class=\"{}\"", style), escaped(text));
}

std::string folded(const std::string& summary, const std::string& content) {
  return "<details>" + element("summary", summary) + content + "</details>\n";
}

Table without_blank_columns(Table table) {
  for (std::size_t column = table.grid[0].size(); column-- > 1;) {
    const auto blank = [&](const auto& row) {
      return row[column].empty() || row[column] == kNoValue;
    };
    if (std::all_of(table.grid.begin() + 1, table.grid.end(), blank)) {
      for (auto& row : table.grid) {
        row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
      }
      table.bold.clear();
      table.text_columns -= column < table.text_columns ? 1 : 0;
    }
  }
  return table;
}

std::string html_of(const Table& whole) {
  const Table table = without_blank_columns(whole);
  constexpr std::size_t kLongestUnwrapped = 28;
  const std::size_t rows = table.grid.size() - 1;
  if (rows == 0) {
    return {};
  }
  std::string html = "<figure>" + element("figcaption", table.caption + ".") +
                     "<div class=\"table\"><table><thead>";
  for (std::size_t row = 0; row <= std::min(rows, kMaxRows); ++row) {
    html += "<tr>";
    for (std::size_t column = 0; column < table.grid[row].size(); ++column) {
      const std::string& cell = table.grid[row][column];
      const char* style = cell.size() > kLongestUnwrapped ? "text long" : "text";
      html += element(row == 0 ? "th" : "td", cell,
                      column < table.text_columns          ? style
                      : table.bold.contains({row, column}) ? "best"
                                                           : "");
    }
    html += row == 0 ? "</tr></thead><tbody>" : "</tr>";
  }
  html += "</tbody></table></div>";
  if (rows > kMaxRows) {
    html += element("p", fmt::format("The CSV files have {} more.", rows - kMaxRows), "note");
  }
  html += "</figure>\n";
  return rows > kMaxOpenRows ? folded(fmt::format("A table of {} rows", rows), html) : html;
}

/// The picture as an element of the page, with ids of its own.
std::string inline_svg(const Figure& figure) {
  std::string svg;
  for (std::size_t at = figure.svg.find("<svg"); at < figure.svg.size();) {
    const std::size_t end = std::min(figure.svg.find('>', at), figure.svg.size() - 1) + 1;
    std::string tag = figure.svg.substr(at, end - at);
    for (const std::string_view opening : {" id=\"", "href=\"#", "url(#"}) {
      if (const auto found = tag.find(opening); found != std::string::npos) {
        tag.insert(found + opening.size(), figure.name + "-");
      }
    }
    at = std::min(figure.svg.find('<', end), figure.svg.size());
    svg += tag + figure.svg.substr(end, at - end);
  }
  return svg;
}

class Page {
 public:
  Page(const Findings& findings, const std::vector<Figure>& figures)
      : findings_(findings), figures_(figures) {}

  std::string body(const Answer& answer) const {
    const Comparison* headline = findings_.headline();
    std::vector<std::string> other_gaps;
    for (const Axis axis : kAxes) {
      if (axis != findings_.focus.axis) {
        other_gaps.push_back(fmt::format("gap_by_{}", axis_name(axis)));
      }
    }
    const std::vector<std::pair<const char*, std::string>> sections = {
        {findings_.results.measure().is_loss() ? "Perplexity" : "Results",
         perplexities() + html_of(wins_table(findings_)) + pictures({"ranks"})},
        {"Verdicts", headline == nullptr
                         ? ""
                         : pictures({"pairs"}) + html_of(pair_table(findings_, *headline))},
        {"Details", details(answer)},
        {"Longer windows",
         html_of(extrapolation_table(findings_)) + pictures({"perplexity_by_eval_len"})},
        {"Tuning", pictures({"loss_by_rate"}) + html_of(tuning_table(findings_))},
        {"Training", pictures({"perplexity_by_tokens", "perplexity_by_compute"}) +
                         html_of(noise_table(findings_))},
        {"Scaling", pictures({"scaling"}) + scaling() + html_of(compute_table(findings_))},
        {"Exploratory comparisons", html_of(exploratory_table(findings_)) + pictures(other_gaps)},
        {"Subsets and other measures", measures()},
        {"What the models know about position",
         pictures({"attention_by_distance", "bias_by_distance", "loss_by_position", "probe_error",
                   "probe_error_untrained", "prefix_shuffle", "exact_match"})},
        {"Samples", samples()},
        {"Cost", html_of(size_cost_table(findings_)) + html_of(encoding_cost_table(findings_))},
        {"Missing and diverged runs", html_of(missing_table(findings_))},
        {"Methods", methods()}};
    std::string contents;
    std::string rest;
    for (const auto& [title, content] : sections) {
      if (!content.empty()) {
        const std::string id = join(split(lowercase(title), ' '), "-");
        contents += fmt::format("<a href=\"#{}\">{}</a>\n", id, title);
        rest += fmt::format("<h2 id=\"{}\">{}</h2>\n{}", id, title, content);
      }
    }
    return first_screen(answer, contents) + rest;
  }

 private:
  std::string first_screen(const Answer& answer, const std::string& contents) const {
    std::string winners;
    for (const std::string& sentence : answer.winners) {
      winners += element("p", sentence);
    }
    std::string doubts;
    for (const auto& sentences : {caveat_lines(answer, 1), answer.warnings}) {
      for (const std::string& sentence : sentences) {
        doubts += element("p", sentence, "warning");
      }
    }
    return fmt::format(
        "<div class=\"lead\">{}\n{}</div>\n<nav>{}</nav>\n<div class=\"first\">{}{}</div>\n",
        escaped(answer.lead), winners, contents,
        pictures({fmt::format("gap_by_{}", axis_name(findings_.focus.axis))}),
        doubts.empty() ? "" : "<div>" + doubts + "</div>");
  }

  std::string details(const Answer& answer) const {
    const auto list = [](const std::vector<std::string>& sentences) {
      std::string items;
      for (const std::string& sentence : sentences) {
        items += element("li", sentence);
      }
      return "<ul>\n" + items + "</ul>\n";
    };
    std::string html = list(answer.details);
    if (!answer.caveats.empty()) {
      html += folded("Every case of each caveat", list(caveat_lines(answer, kMaxRows)));
    }
    html += element("p",
                    "A gap is clear if the seeds tell it from zero, and within the margin if they "
                    "show it to be too small to matter. Decision accuracy is the share of pairs "
                    "that are in the same order at both ends.",
                    "note");
    if (findings_.results.encodings().size() > kMaxStyles) {
      html += element("p", fmt::format("Figures show the best {} encodings.", kMaxStyles), "note");
    }
    return html;
  }

  std::string methods() const {
    std::string html;
    for (const std::string& paragraph : setup_paragraphs(findings_)) {
      html += element("p", paragraph);
    }
    return html + element("p", methods_paragraph(findings_));
  }

  std::string measures() const {
    std::string html;
    for (const Place& place : findings_.line_along(Axis::dataset)) {
      html += html_of(subset_table(findings_, place)) + html_of(measure_table(findings_, place)) +
              html_of(accuracy_table(findings_, place));
    }
    return html;
  }

  std::string pictures(const std::vector<std::string>& names) const {
    std::string html;
    for (const std::string& name : names) {
      const auto figure = std::ranges::find(figures_, name, &Figure::name);
      if (figure != figures_.end() && !figure->svg.empty()) {
        html += fmt::format("<figure>{}<figcaption><b>{}.</b> {}</figcaption></figure>\n",
                            inline_svg(*figure), escaped(figure->title), escaped(figure->caption));
      }
    }
    return html;
  }

  std::string perplexities() const {
    const Axis axis = findings_.focus.axis;
    const auto lines = focus_first(findings_);
    std::string first;
    std::string rest;
    for (const auto& line : lines) {
      (first.empty() ? first : rest) += html_of(perplexity_table(findings_.results, line, axis));
    }
    return first + (lines.size() > kMaxOpenTables
                        ? folded(counted(lines.size() - 1, "more table"), rest)
                        : rest);
  }

  std::string scaling() const {
    std::string html;
    for (const ScalingFits* group : findings_.focal_fits()) {
      const std::string fits = html_of(scaling_table(findings_, *group));
      html += fits.empty() ? element("p", "There is no fit: " + group->fits[0].no_fit + ".")
                           : fits + html_of(crossover_table(findings_, *group));
    }
    return html;
  }

  /// One for each encoding, from the largest size that has one.
  std::string samples() const {
    std::string html;
    const std::vector<Place> line = findings_.line_along(Axis::size);
    for (const std::size_t encoding : best_first(findings_.results, line)) {
      std::string chosen;
      for (const Place& place : line) {
        const Cell& cell = findings_.results.cell(place, encoding);
        const auto text_of = [&](const Run* run) { return findings_.measurements.of(*run).sample; };
        const auto run = std::ranges::find_if_not(cell, &std::string::empty, text_of);
        if (run != cell.end()) {
          chosen = element("p",
                           fmt::format("{} at {}, seed {}", findings_.name(encoding),
                                       findings_.results.describe(place, Axis::size), (*run)->seed),
                           "note") +
                   element("pre", text_of(*run));
        }
      }
      html += chosen;
    }
    return html;
  }

  const Findings& findings_;
  const std::vector<Figure>& figures_;
};

}  // namespace

std::string html_report(const Findings& findings, const Answer& answer,
                        const std::vector<Figure>& figures) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}<style>{}</style>
</head>
<body>
{}{}</body>
</html>
)",
                     element("title", findings.sweep_name), kStyle,
                     element("h1", findings.sweep_name), Page(findings, figures).body(answer));
}

}  // namespace posweep::analysis
