#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/findings.h"
#include "analysis/output/data_files.h"
#include "analysis/output/summary.h"
#include "support/csv.h"
#include "support/text.h"
#include "support/yaml.h"
#include "tests/testing.h"

namespace posweep::analysis {

using testing::refuses;
using testing::TemporaryFolder;
using Record = std::map<std::string, std::string>;

inline std::vector<Record> records(const std::string& csv) {
  const std::vector<CsvRow> rows = parse_csv(csv, "test");
  std::vector<Record> found(rows.size() - 1);
  for (std::size_t row = 1; row < rows.size(); ++row) {
    EXPECT_EQ(rows[row].cells.size(), rows[0].cells.size());
    for (std::size_t column = 0; column < rows[0].cells.size(); ++column) {
      found[row - 1][rows[0].cells[column]] = rows[row].cells[column];
    }
  }
  return found;
}

inline Results results_of(const std::string& csv, Origin origin = Origin::sweep,
                          const TableSelection& selection = {}) {
  const TemporaryFolder folder;
  return read_results(TableFile(folder.write("table.csv", csv), selection), origin);
}

inline Findings findings_of(const std::string& csv, const std::string& options = "{}",
                            Origin origin = Origin::sweep, const TableSelection& selection = {}) {
  Results results = results_of(csv, origin, selection);
  ReportOptions read = read_report_options(parse_yaml(options, "sweep.yaml"), results.names());
  return {"test", std::move(results), {}, std::move(read)};
}

/// Every sentence of the page about the verdicts, and what the terminal shows.
inline std::string all_text(const Findings& findings) {
  const Answer answer = answer_of(findings);
  std::string text = answer.lead + "\n";
  for (const auto& lines :
       {answer.winners, caveat_lines(answer, 2), answer.details, answer.warnings}) {
    text += join(lines, "\n") + "\n";
  }
  return text + terminal_text(findings, answer);
}

inline constexpr const char* kHeader = "encoding,size,seed,loss";

/// A row for each of seeds 1, 2 and so on; `more` adds cells to each.
inline std::string runs(const std::string& encoding, const std::string& size,
                        const std::vector<double>& losses, const std::string& more = "") {
  std::string text;
  for (std::size_t i = 0; i < losses.size(); ++i) {
    text += fmt::format("\n{},{},{},{}{}", encoding, size, i + 1, losses[i], more);
  }
  return text;
}

/// Encodings a and b at one size. Seeds move both losses a lot, and the gap by `noise`.
inline std::string pair_at(const std::string& size, double gap, double noise,
                           const std::string& more = "") {
  return runs("a", size, {3.0 + gap - noise, 3.2 + gap, 3.1 + gap + noise}, more) +
         runs("b", size, {3.0, 3.2, 3.1}, more);
}

inline bool contains(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

}  // namespace posweep::analysis
