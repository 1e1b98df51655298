#include "analysis/report_files.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <vector>

#include "analysis/axis.h"
#include "support/errors.h"
#include "support/files.h"

namespace posweep {
namespace {

namespace fs = std::filesystem;

struct ReportFile {
  fs::path name;
  /// A report wrote the file if one of these texts stands near the start of `marked`.
  std::vector<std::string_view> marks;
  fs::path marked = name;
};

/// Every file that a report can have. A mark must stay as long as folders that have it may exist.
std::vector<ReportFile> report_files() {
  std::vector<ReportFile> files = {
      {"verdicts.csv", {",a,b,gap_from,gap_to,verdict,reason,"}},
      {"agreement.csv", {",decision_accuracy,kendall_tau,pairs,loss_given_up,"}},
      {"scaling.csv", {",encoding,law,points,e,e_low,"}},
      {"forecast.csv", {",target,a,b,chance,gap,"}},
      {"shortlist.csv", {",target,variant,chance_best,keep,"}},
      // No report has this any more, so an earlier one's is removed.
      {"crossovers.csv", {",better_below,better_above,params,"}},
      {"findings.json", {"{\n  \"generator\": \"posweep\","}},
      // Pages in folders of format 1 name no generator, and are recognised by their style sheet.
      {"report.html",
       {R"(<meta name="generator" content="posweep">)",
        "body { font: 16px/1.5 Arial, Helvetica, sans-serif; color: #1b"}},
      {"figures/draw.py", {"posweep writes this script anew"}}};
  const fs::path folder = "figures";
  for (const char* table : {"perplexity.tex", "gaps.tex", "verdicts.tex", "extrapolation.tex"}) {
    files.push_back(
        {folder / table,
         {"% Needs \\usepackage{booktabs}.\n\\begin{table}\n  \\centering\n  \\caption{"}});
  }
  std::vector<std::string> figures = {"forecast",
                                      "gap_to_leader",
                                      "pairs",
                                      "loss_by_rate",
                                      "attention_by_distance",
                                      "bias_by_distance",
                                      "ranks",
                                      "scaling",
                                      "perplexity_by_tokens",
                                      "perplexity_by_compute",
                                      "perplexity_by_time",
                                      "perplexity_by_eval_len",
                                      "loss_by_position",
                                      "probe_error",
                                      "probe_error_untrained",
                                      "prefix_shuffle",
                                      "exact_match",
                                      "needle_loss",
                                      "needle_accuracy"};
  for (const Axis axis : kAxes) {
    figures.push_back(std::string("gap_by_") + axis_name(axis));
  }
  // A figure's CSV file has the mark for all its files, so it comes last. Folders of format 1 may
  // have a gnuplot script, which would not fit the new data.
  for (const std::string& figure : figures) {
    for (const char* suffix : {".json", ".gp", ".svg", ".pdf", ".csv"}) {
      files.push_back(
          {folder / (figure + suffix), {"x,y,low,high,panel,name\n"}, folder / (figure + ".csv")});
    }
  }
  return files;
}

bool is_ours(const fs::path& folder, const ReportFile& file) {
  std::string start(4096, '\0');
  std::ifstream(folder / file.marked, std::ios::binary).read(start.data(), std::ssize(start));
  return std::ranges::any_of(
      file.marks, [&](std::string_view mark) { return start.find(mark) != std::string::npos; });
}

}  // namespace

void reject_foreign_report_files(const fs::path& folder, const fs::path& input) {
  for (const ReportFile& file : report_files()) {
    const fs::path path = folder / file.name;
    std::error_code absent;
    if (fs::equivalent(path, input, absent)) {
      throw InputError({input.string()},
                       "the report would replace its own table; give --out another folder");
    }
    // The mark is read again at the end, since another job may have written the file meanwhile.
    if (!is_ours(folder, file) && fs::exists(path, absent) && fs::file_size(path, absent) > 0 &&
        !is_ours(folder, file)) {
      throw InputError({path.string()},
                       "was not written by posweep, and the report would replace it; give --out "
                       "another folder, or move the file");
    }
  }
}

void replace_report(const fs::path& folder, const ReportContents& contents) {
  // A file with a mark is written before those that rely on it, and removed after them. So neither
  // a kill nor a second job finds a file that looks like a user's.
  const std::vector<ReportFile> files = report_files();
  for (const ReportFile& file : std::views::reverse(files)) {
    if (contents.contains(file.name)) {
      write_file(folder / file.name, contents.at(file.name));
    }
  }
  for (const ReportFile& file : files) {
    if (!contents.contains(file.name) && is_ours(folder, file)) {
      fs::remove(folder / file.name);
    }
  }
}

void remove_report(const fs::path& folder) { replace_report(folder, {}); }

}  // namespace posweep
