#include "analysis/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/figures/drawing.h"
#include "analysis/figures/figures.h"
#include "analysis/output/data_files.h"
#include "analysis/output/html.h"
#include "analysis/output/latex.h"
#include "analysis/report_files.h"
#include "analysis/verdicts/warnings.h"
#include "support/files.h"
#include "support/leftovers.h"
#include "support/progress.h"

namespace posweep {
namespace {

using analysis::Findings;
using analysis::read_results;

std::string publish(const Findings& findings, const std::filesystem::path& table,
                    const std::filesystem::path& out) {
  if (std::filesystem::exists(out) && !std::filesystem::is_directory(out)) {
    throw InputError({out.string()}, "this is a file, but the report needs a folder; change --out");
  }
  reject_foreign_report_files(out, table);
  remove_leftovers(out);
  remove_leftovers(out / "figures");
  std::filesystem::create_directories(out / "figures");
  write_file(out / "verdicts.csv", verdicts_csv(findings));
  write_file(out / "agreement.csv", agreement_csv(findings));
  write_file(out / "scaling.csv", scaling_csv(findings));
  write_file(out / "crossovers.csv", crossovers_csv(findings));
  for (const auto& [name, text] : latex_tables(findings)) {
    if (const auto file = out / "figures" / (name + ".tex"); text.empty()) {
      std::filesystem::remove(file);
    } else {
      write_file(file, text);
    }
  }

  std::vector<analysis::Figure> figures;
  for (const auto make : {analysis::verdict_figures, analysis::curve_figures,
                          analysis::position_figures, analysis::distance_figures}) {
    std::ranges::move(make(findings), std::back_inserter(figures));
  }
  analysis::Answer answer = answer_of(findings);
  std::string text = terminal_text(findings, answer);
  if (const std::string problem = draw(figures, out / "figures"); !problem.empty()) {
    warn("the report has no figures: " + problem);
    answer.warnings.push_back("There are no figures: " + problem + ".");
  }
  write_file(out / "report.html", html_report(findings, answer, figures));
  say("report: " + (out / "report.html").string());
  return text;
}

Config with_overrides(Config section, const Config& overrides) {
  const Config* before = section.find("metric");
  if (const Config* metric = overrides.find("metric");
      metric != nullptr && metric->scalar() != (before == nullptr ? "loss" : before->scalar())) {
    for (const char* key : {"margin", "higher_is_better"}) {  // they were those of another metric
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

/// The likely slip is to name results/ for results/NAME.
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

std::optional<std::string> few_seeds_warning(int seeds, int encodings,
                                             const ReportOptions& options) {
  if (encodings < 2) {
    return std::nullopt;
  }
  if (seeds < 2) {
    return "too few seeds: with one seed at an end of the headline comparison, all its pairs will "
           "be undecided; use 3 seeds or more";
  }
  // Benjamini and Hochberg's rule costs little where many gaps are real; Holm's always costs.
  const int pairs = options.baseline_only ? encodings - 1 : encodings * (encodings - 1) / 2;
  const int tests = options.correction == Correction::holm ? pairs : 1;
  const double spreads =
      analysis::t_above(analysis::kAlpha / 2 / tests, seeds - 1) / std::sqrt(seeds);
  if (constexpr double kMaxSpreads = 8; spreads < kMaxSpreads) {
    return std::nullopt;
  }
  return fmt::format(
      "too few seeds: with {} seeds, a gap must be {:.0f} times its standard deviation over seeds "
      "to be clear, so most pairs will be undecided; use {} seeds or more",
      seeds, spreads, seeds + 1);
}

std::optional<std::string> headline_warning(const std::vector<analysis::PlannedCell>& cells,
                                            const ReportOptions& options) {
  const analysis::Results results = analysis::planned_results(cells);
  const Headline& wanted = options.headline;
  const analysis::Focus focus = choose_focus(results, wanted);
  const auto fixed = [&](Axis axis) { return !wanted.at[axis].empty(); };
  if (!focus.headline && (wanted.axis_given || std::ranges::any_of(kAxes, fixed))) {
    return "no two levels that have runs fit report.headline, so the report will have no headline "
           "answer; change report.headline or exclude";
  }
  const std::vector<analysis::Place> ends =
      focus.headline ? std::vector{focus.headline->from, focus.headline->to}
                     : std::vector{focus.place()};
  std::size_t fewest = results.runs().size();
  for (const analysis::Place& end : ends) {
    for (const analysis::Run* run : results.runs_at(end)) {
      fewest = std::min(fewest, results.cell(end, run->encoding).size());
    }
  }
  return few_seeds_warning(static_cast<int>(fewest), static_cast<int>(results.encodings().size()),
                           options);
}

std::vector<std::string> planned_caveats(const std::vector<analysis::PlannedCell>& cells,
                                         const analysis::Measurements& settings) {
  const analysis::Results results = analysis::planned_results(cells);
  analysis::CaveatFinder finder(results, settings, 0);
  analysis::Answer answer;
  for (const auto& line : results.lines(Axis::size)) {
    for (const analysis::Place& place : line) {
      add_all(answer.caveats, finder.at(place));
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
    results = ranked_by(options.measure, results, measurements);
  }
  const std::string name = stored.sweep_name.empty()
                               ? std::filesystem::canonical(folder).filename().string()
                               : stored.sweep_name;
  return publish({name, std::move(results), std::move(measurements), std::move(options)},
                 folder / "results.csv", request.out.empty() ? folder : request.out);
}

std::string report_table(const std::filesystem::path& file, const ReportRequest& request) {
  TableSelection selection = request.selection;
  selection.measure = read_measure(request.overrides);
  if (!selection.measure.scope().empty()) {
    throw InputError(
        "report.eval_len and report.subset choose among a sweep's metrics; in a table, choose rows "
        "with --where COLUMN=VALUE");
  }
  analysis::Results results =
      read_results(TableFile(file, selection),
                   request.paired ? analysis::Origin::paired_table : analysis::Origin::table);
  ReportOptions options = read_report_options(request.overrides, results.names());
  const std::string name = file.stem().string();
  return publish({name, std::move(results), {}, std::move(options)}, file,
                 request.out.empty() ? file.parent_path() / (name + "-report") : request.out);
}

}  // namespace posweep
