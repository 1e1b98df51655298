#include "analysis/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "analysis/output/data_files.h"
#include "analysis/output/findings_json.h"
#include "analysis/output/summary.h"
#include "analysis/report_files.h"
#include "analysis/verdicts/warnings.h"
#include "support/files.h"
#include "support/leftovers.h"
#include "support/process.h"
#include "support/progress.h"
#include "support/python.h"
#include "support/text.h"

namespace posweep {
namespace {

using analysis::Findings;
using analysis::read_results;

/// Adds the page, the figures and the LaTeX tables, which Python makes from the other files.
/// Returns why that failed, or an empty text.
std::string render(ReportContents& contents, const std::filesystem::path& scratch) {
  std::filesystem::create_directory(scratch / "figures");
  for (const auto& [name, text] : contents) {
    append_to_file(scratch / name, text);
  }
  try {
    ChildProcess python(python_module("rendering", {scratch}), {.with_stderr = true});
    const std::string output(trim(python.read_all()));
    if (const std::string failure = python.failure(); !failure.empty()) {
      // The last line of a traceback names the error.
      return "Python failed: " + (output.empty() ? failure : split(output, '\n').back());
    }
  } catch (const std::system_error& error) {
    return error.what();
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch)) {
    if (entry.is_regular_file()) {
      contents[entry.path().lexically_relative(scratch)] = read_file(entry.path());
    }
  }
  return {};
}

std::string publish(const Findings& findings, const std::filesystem::path& table,
                    const std::filesystem::path& out) {
  if (const analysis::Results& results = findings.results;
      !results.measure().higher_is_better &&
      std::ranges::count(results.runs(), analysis::Outcome::done, &analysis::Run::outcome) > 0) {
    throw InputError(fmt::format(
        "the name {} does not tell whether higher or lower is better; say which with --set "
        "report.higher_is_better=true, or false",
        quote(results.measure().metric)));
  }
  if (std::filesystem::exists(out) && !std::filesystem::is_directory(out)) {
    throw InputError({out.string()}, "this is a file, but the report needs a folder; change --out");
  }
  reject_foreign_report_files(out, table);
  remove_leftovers(out);
  remove_leftovers(out / "figures");
  std::filesystem::create_directories(out / "figures");

  if (const std::string& columns = findings.results.notes().columns; !columns.empty()) {
    say("columns read: " + columns);
  }
  const analysis::Answer answer = answer_of(findings);
  std::vector<analysis::Figure> figures = all_figures(findings);
  std::erase_if(figures, [](const analysis::Figure& figure) { return figure.series.empty(); });
  ReportContents contents = {{"verdicts.csv", verdicts_csv(findings)},
                             {"agreement.csv", agreement_csv(findings)},
                             {"scaling.csv", scaling_csv(findings)},
                             {"forecast.csv", forecast_csv(findings)},
                             {"shortlist.csv", shortlist_csv(findings)},
                             {"findings.json", findings_json(findings, answer, figures)}};
  for (const analysis::Figure& figure : figures) {
    contents["figures/" + figure.name + ".csv"] = figure_csv(figure);
  }
  // Python works in a folder of its own, since another job may be writing the same report.
  const std::string problem = render(contents, TemporaryFolder(out / "figures").path());
  replace_report(out, contents);
  if (problem.empty()) {
    say("report: " + (out / "report.html").string());
  } else {
    warn(fmt::format(
        "the report in {} has its CSV files, but no page, figures or LaTeX tables ({}); set "
        "POSWEEP_PYTHON to a Python with matplotlib and Jinja2, and run `posweep report`",
        out.string(), problem));
  }
  return terminal_text(findings, answer);
}

Config with_overrides(Config section, const Config& overrides) {
  const Config* before = section.find("metric");
  if (const Config* metric = overrides.find("metric");
      metric != nullptr && metric->scalar() != (before == nullptr ? "loss" : before->scalar())) {
    for (const char* key : {"margin", "higher_is_better"}) {  // They suit the old metric only.
      section.erase(key);
    }
  }
  return overrides.is_null() ? section : section.merged_with(overrides);
}

analysis::Results ranked_by(const Measure& measure, const analysis::Results& results,
                            const analysis::Measurements& measurements) {
  using analysis::Outcome;
  analysis::Results ranked = measurements.rescore(results, measure);
  const auto any = [&](Outcome outcome) {
    return std::ranges::count(ranked.runs(), outcome, &analysis::Run::outcome) > 0;
  };
  if (any(Outcome::unmeasured) && !any(Outcome::done) && !any(Outcome::unfinished)) {
    throw InputError(fmt::format(
        "no run has a {} to rank by; change report.metric, report.eval_len or report.subset. "
        "metrics.csv has: {}",
        measure.name(), analysis::first_few(measurements.names(), 40, ", ")));
  }
  return ranked;
}

/// The likely mistake is to give results/ instead of results/NAME.
std::string advice_for(const std::filesystem::path& folder) {
  std::vector<std::string> inside;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    if (std::filesystem::exists(entry.path() / "results.csv", unreadable)) {
      inside.push_back(entry.path().string());
    }
  }
  std::ranges::sort(inside);
  return inside.empty() ? "give a sweep's folder or a CSV file"
                        : "give one of the folders in it: " + analysis::first_few(inside, 5, ", ");
}

}  // namespace

std::optional<std::string> few_seeds_warning(int seeds, int encodings) {
  if (encodings < 2 || seeds > 2) {
    return std::nullopt;
  }
  return seeds < 2 ? "too few seeds: with one seed at an end of the headline comparison, all its "
                     "pairs will be undecided; use 3 seeds or more"
                   : "too few seeds: with 2 seeds, a gap must be at least 9 times its standard "
                     "deviation over seeds to be clear, so most pairs will be undecided; use 3 "
                     "seeds or more";
}

std::optional<std::string> headline_warning(const std::vector<analysis::PlannedCell>& cells,
                                            const ReportOptions& options) {
  const analysis::Results results = analysis::planned_results(cells);
  const Headline& wanted = options.headline;
  const analysis::HeadlineSlice headline_slice = choose_headline_slice(results, wanted);
  const auto fixed = [&](Axis axis) { return !wanted.at[axis].empty(); };
  if (!headline_slice.headline && (wanted.axis_given || std::ranges::any_of(kAxes, fixed))) {
    return "no two levels that have runs fit report.headline, so the report will have no headline "
           "answer; change report.headline or exclude";
  }
  const std::vector<analysis::GridPoint> ends =
      headline_slice.headline
          ? std::vector{headline_slice.headline->from, headline_slice.headline->to}
          : std::vector{headline_slice.grid_point()};
  std::size_t fewest = results.runs().size();
  for (const analysis::GridPoint& end : ends) {
    for (const analysis::Run* run : results.runs_at(end)) {
      fewest = std::min(fewest, results.cell(end, run->encoding).size());
    }
  }
  return few_seeds_warning(static_cast<int>(fewest), static_cast<int>(results.encodings().size()));
}

std::vector<std::string> planned_caveats(const std::vector<analysis::PlannedCell>& cells,
                                         const analysis::Measurements& settings,
                                         const ReportOptions& options) {
  const analysis::Results results = analysis::planned_results(cells);
  analysis::CaveatFinder finder(results, settings, options);
  analysis::Answer answer;
  for (const auto& line : results.lines(Axis::size)) {
    for (const analysis::GridPoint& grid_point : line) {
      add_all(answer.caveats, finder.at(grid_point));
    }
  }
  return caveat_lines(answer, 2);
}

std::string report_sweep(const std::filesystem::path& folder, const ReportRequest& request) {
  if (!std::filesystem::exists(folder / "results.csv")) {
    throw InputError({folder.string()}, "this folder has no results.csv; " + advice_for(folder));
  }
  analysis::Results results =
      read_results(TableFile(folder / "results.csv", request.selection), analysis::Origin::sweep);
  const StoredReportOptions stored = load_report_options(folder);
  ReportOptions options =
      read_report_options(with_overrides(stored.section, request.overrides), results.names());
  analysis::Measurements measurements(folder, results);
  if (!options.measure.is_default()) {
    options.measure.find_direction(measurements.stored_direction(options.measure.metric));
    results = ranked_by(options.measure, results, measurements);
  }
  const std::string name = stored.sweep_name.empty()
                               ? std::filesystem::canonical(folder).filename().string()
                               : stored.sweep_name;
  Findings findings(name, std::move(results), std::move(measurements), std::move(options));
  if (const auto& home = request.sweep_folder.empty() ? folder : request.sweep_folder;
      std::filesystem::exists(home / "sweep.yaml")) {
    findings.sweep_folder = home;
  }
  return publish(findings, folder / "results.csv", request.out.empty() ? folder : request.out);
}

std::string report_table(const std::filesystem::path& file, const ReportRequest& request) {
  TableSelection selection = request.selection;
  selection.measure = read_measure(request.overrides);
  if (!selection.measure.scope().empty()) {
    throw InputError(
        "report.eval_len and report.subset choose among a sweep's metrics; in a table, choose rows "
        "with --where COLUMN=VALUE");
  }
  const TableFile table(file, selection);
  // These columns mark the results.csv of a sweep, whose seeds are always paired.
  const bool ours =
      std::ranges::all_of(std::array{"run_id", "seed", "tuning", "core_seconds"},
                          [&](const char* name) { return table.column(name).has_value(); });
  analysis::Results results = read_results(
      table, request.paired || ours ? analysis::Origin::paired_table : analysis::Origin::table);
  Config section = request.overrides.is_null() ? Config::map() : request.overrides;
  section.set("metric", Config::text(table.measure().metric));
  if (table.measure().sign() < 0 && section.find("higher_is_better") == nullptr) {
    section.set("higher_is_better", Config::flag(true).located({table.name()}));
  }
  ReportOptions options = read_report_options(section, results.names());
  const std::string name = file.stem().string();
  return publish({name, std::move(results), {}, std::move(options)}, file,
                 request.out.empty() ? file.parent_path() / (name + "-report") : request.out);
}

}  // namespace posweep
