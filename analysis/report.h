#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report_options.h"
#include "analysis/tables/measurements.h"
#include "analysis/tables/table_file.h"

namespace posweep {

/// A warning if `seeds` are too few to decide most pairs. Give the smaller count of the headline's
/// two levels, without any tuning seed.
std::optional<std::string> few_seeds_warning(int seeds, int encodings);

/// A warning for `plan` if these cells cannot give the headline answer.
std::optional<std::string> headline_warning(const std::vector<analysis::PlannedCell>& cells,
                                            const ReportOptions& options);

/// A line for each caveat that the report will have whatever the results.
std::vector<std::string> planned_caveats(const std::vector<analysis::PlannedCell>& cells,
                                         const analysis::Measurements& settings,
                                         const ReportOptions& options);

/// What a caller changes of a report. The defaults suit a sweep's own folder.
struct ReportRequest {
  /// Empty: the sweep's folder, or `NAME-report` beside a table `NAME.csv`.
  std::filesystem::path out;
  /// Keys of the `report:` section, which win over the stored ones.
  Config overrides;
  TableSelection selection;
  /// For a table: its seeds are shared between encodings. A sweep's always are.
  bool paired = false;
  /// The sweep's own folder, if the tables are read from a copy.
  std::filesystem::path sweep_folder;
};

/// Writes the files that docs/verdicts.md lists, and returns the text for stdout: the answer, then
/// perplexity by encoding and size. The sweep may be in any state. If Python fails, there is a
/// warning, and only the CSV files and findings.json are written.
///
/// Reads these files of `folder`, by column name; only results.csv must exist.
/// - results.csv, a row for every run of the sweep whatever its status, in the sweep file's order:
///   run_id, dataset, seq_len, size, budget, encoding, seed, lr, selected, tuning, params,
///   non_embedding_params, status, tokens, protocol, loss, seconds, core_seconds, flops, epochs.
///   `selected` and `tuning` are true or false, and a number that is not known yet is empty. A run
///   that still waits for its tuned learning rate has an empty `lr`, and `selected` true or empty.
/// - curves.csv: run_id, step, tokens, split, loss, and optionally scored_on.
/// - metrics.csv: run_id, step, split, protocol, metric, eval_len, subset, value, and
///   optionally higher_is_better.
/// - samples.csv: run_id, text.
/// - settings.csv: cell_id, key, value.
/// - report.json, as store_report_options() left it.
std::string report_sweep(const std::filesystem::path& folder, const ReportRequest& request = {});

/// The same from anyone's table, which needs `encoding`, `size`, and a result such as `loss`.
std::string report_table(const std::filesystem::path& file, const ReportRequest& request = {});

}  // namespace posweep
