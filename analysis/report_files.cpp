#include "analysis/report_files.h"

#include <fstream>
#include <string>
#include <vector>

#include "analysis/axis.h"
#include "support/errors.h"

namespace posweep {
namespace {

namespace fs = std::filesystem;

struct ReportFile {
  fs::path path;
  std::string_view mark;  // near the start of `marked`, in the reports of every version
  fs::path marked = path;
};

std::vector<ReportFile> report_files(const fs::path& folder) {
  std::vector<ReportFile> files = {
      {folder / "verdicts.csv", ",a,b,gap_from,gap_to,verdict,reason,"},
      {folder / "agreement.csv", ",decision_accuracy,kendall_tau,pairs,loss_given_up,"},
      {folder / "scaling.csv", ",encoding,law,points,e,e_low,"},
      {folder / "crossovers.csv", ",better_below,better_above,params,"},
      {folder / "report.html", "body { font: 16px/1.5 Arial, Helvetica, sans-serif; color: #1b"},
      {folder / "figures/draw.py", "posweep writes this script anew"}};
  for (const char* table : {"perplexity.tex", "gaps.tex", "verdicts.tex", "extrapolation.tex"}) {
    files.push_back(
        {folder / "figures" / table,
         "% Needs \\usepackage{booktabs}.\n\\begin{table}\n  \\centering\n  \\caption{"});
  }
  std::vector<std::string> figures = {"pairs",
                                      "loss_by_rate",
                                      "attention_by_distance",
                                      "bias_by_distance",
                                      "ranks",
                                      "scaling",
                                      "perplexity_by_tokens",
                                      "perplexity_by_compute",
                                      "perplexity_by_eval_len",
                                      "loss_by_position",
                                      "probe_error",
                                      "probe_error_untrained",
                                      "prefix_shuffle",
                                      "exact_match"};
  for (const Axis axis : kAxes) {
    figures.push_back(std::string("gap_by_") + axis_name(axis));
  }
  // A figure's data vouches for its other files, so it is written first and removed last.
  for (const std::string& figure : figures) {
    for (const char* suffix : {".json", ".gp", ".svg", ".pdf", ".csv"}) {
      files.push_back({folder / "figures" / (figure + suffix), "x,y,low,high,panel,name\n",
                       folder / "figures" / (figure + ".csv")});
    }
  }
  return files;
}

bool is_ours(const ReportFile& file) {
  std::string start(4096, '\0');
  std::ifstream(file.marked, std::ios::binary).read(start.data(), std::ssize(start));
  return start.find(file.mark) != std::string::npos;
}

}  // namespace

void reject_foreign_report_files(const fs::path& folder, const fs::path& input) {
  for (const ReportFile& file : report_files(folder)) {
    std::error_code absent;
    if (fs::equivalent(file.path, input, absent)) {
      throw InputError({input.string()},
                       "the report would replace its own table; give --out another folder");
    }
    // Asked again at the end, since another job may have written this report meanwhile.
    if (!is_ours(file) && fs::exists(file.path, absent) && fs::file_size(file.path, absent) > 0 &&
        !is_ours(file)) {
      throw InputError({file.path.string()},
                       "was not written by posweep, and the report would replace it; give --out "
                       "another folder, or move the file");
    }
  }
}

void remove_report(const fs::path& folder) {
  for (const ReportFile& file : report_files(folder)) {
    if (is_ours(file)) {
      fs::remove(file.path);
    }
  }
}

}  // namespace posweep
