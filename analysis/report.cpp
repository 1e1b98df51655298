#include "analysis/report.h"

#include "analysis/output/perplexity_table.h"
#include "support/text.h"

namespace posweep {
namespace {

std::string tables(const analysis::Results& results) {
  std::string text;
  for (const auto& line : results.lines(Axis::size)) {
    const std::string where = results.describe_others(line[0], Axis::size);
    text += "Perplexity by size, mean ± standard deviation over seeds" +
            (where.empty() ? "" : " (" + where + ")") + "\n" +
            text_table(analysis::perplexity_table(results, line, Axis::size)) + "\n";
  }
  return text;
}

}  // namespace

std::optional<std::string> few_seeds_warning(int seeds, int encodings, const ReportOptions&) {
  if (encodings < 2 || seeds >= 3) {
    return std::nullopt;
  }
  return "fewer than 3 seeds can decide little or nothing; add seeds";
}

std::string report_sweep(const std::filesystem::path& folder, const ReportRequest& request) {
  return tables(analysis::read_results(TableFile(folder / "results.csv", request.selection),
                                       analysis::Origin::sweep));
}

std::string report_table(const std::filesystem::path& file, const ReportRequest& request) {
  return tables(
      analysis::read_results(TableFile(file, request.selection), analysis::Origin::table));
}

}  // namespace posweep
