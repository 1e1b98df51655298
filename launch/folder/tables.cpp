#include "launch/folder/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/report.h"
#include "launch/folder/tracker.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/progress.h"

namespace posweep {
namespace {

using Cells = std::vector<std::string>;

Cells operator+(Cells first, const Cells& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string result_line(const ListedRun& run, const CurrentRun& row) {
  const RunState& state = row.view.state;
  const auto tokens = static_cast<double>(state.tokens);
  Cells names = Cells{run.id} + name_cells(run);
  if (!row.rate_known) {
    names.front().clear();
    names.back().clear();
  }
  return csv_line(
      names +
      Cells{fmt::to_string(row.selected), std::to_string(run.params),
            std::to_string(run.non_embedding_params), status_name(state.status),
            std::to_string(state.tokens), state.loss ? state.protocol : "",
            state.loss ? exact_text(*state.loss) : "",
            state.loss ? exact_text(std::exp(*state.loss)) : "", exact_text(state.seconds),
            exact_text(state.core_seconds), exact_text(run.flops_per_token * tokens),
            run.train_tokens > 0 ? exact_text(tokens / static_cast<double>(run.train_tokens)) : "",
            fmt::to_string(run.role == RunRole::tuning)});
}

std::string curve_lines(const ListedRun& run, const RunFolder& folder, const RunState& state) {
  std::string names = csv_line(Cells{run.id} + name_cells(run));
  names.pop_back();
  std::string lines;
  const bool done = state.status == RunStatus::done;
  const auto [points, damage] = folder.read_curve(done ? state.step : 0, done);
  if (!damage.empty()) {
    warn(damage);
  }
  for (const CurvePoint& point : points) {
    lines += fmt::format("{},{},{},{},{},{}\n", names, point.step, point.tokens, point.split,
                         point.loss, point.split == "valid" ? state.curve_key : "");
  }
  return lines;
}

std::string metric_lines(const ListedRun& run, const RunFolder& folder) {
  std::string lines;
  for (const Metric& row : folder.metrics()) {
    lines += csv_line({run.id, std::to_string(row.step), row.split, row.protocol, row.metric,
                       std::to_string(row.eval_len), row.subset, exact_text(row.value)});
  }
  return lines;
}

void write_tables(const SweepFolder& folder, const RunList& runs,
                  const std::vector<CurrentRun>& rows) {
  std::string results =
      csv_line(Cells{"run_id"} + name_columns() +
               Cells{"selected", "params", "non_embedding_params", "status", "tokens", "protocol",
                     "loss", "perplexity", "seconds", "core_seconds", "flops", "epochs", "tuning"});
  // These two may be larger than memory.
  PendingFile curves(folder.path() / "curves.csv");
  PendingFile metrics(folder.path() / "metrics.csv");
  append_to_file(curves.temporary_path(),
                 csv_line(Cells{"run_id"} + name_columns() +
                          Cells{"step", "tokens", "split", "loss", "scored_on"}));
  append_to_file(metrics.temporary_path(),
                 "run_id,step,split,protocol,metric,eval_len,subset,value\n");
  std::string samples = "run_id,text\n";
  std::set<std::string> measured;
  for (const CurrentRun& row : rows) {
    const ListedRun& run = runs[row.index];
    results += result_line(run, row);
    if (row.view.state.status == RunStatus::pending && row.view.state.step == 0) {
      continue;
    }
    std::string curve;
    std::string measurements;
    try {
      curve = curve_lines(run, folder.folder_of(run), row.view.state);
      // An unfinished run's metrics may be those of an evaluation that is no longer asked for.
      if (row.view.finished() && measured.insert(run.id).second) {
        measurements = metric_lines(run, folder.folder_of(run));
        const std::string sample = folder.folder_of(run).sample();
        samples += sample.empty() ? "" : csv_line({run.id, sample});
      }
    } catch (const std::runtime_error& error) {
      warn(fmt::format("{}; its rows are left out of the sweep's tables", error.what()));
    }
    append_to_file(curves.temporary_path(), curve);
    append_to_file(metrics.temporary_path(), measurements);
  }
  curves.commit();
  metrics.commit();
  write_file(folder.path() / "samples.csv", samples);
  write_file(folder.path() / "results.csv", results);
}

}  // namespace

std::vector<std::string> rebuild_tables(const std::filesystem::path& folder) {
  const SweepFolder sweep(folder);
  const RunList runs = sweep.runs();
  if (runs.empty()) {
    return {};
  }
  RunTracker tracker(sweep, runs);
  // Another job may have finished and written its tables while we wrote ours, over them. Then
  // nobody else would write again, so look once more.
  constexpr int kMostPasses = 3;
  std::vector<CurrentRun> rows = tracker.current();
  for (int pass = 0; pass < kMostPasses; ++pass) {
    write_tables(sweep, runs, rows);
    const std::string written = count_statuses(rows);
    rows = tracker.current();
    if (count_statuses(rows) == written) {
      break;
    }
  }
  std::vector<std::string> warnings = reuse_warnings(runs, rows);
  std::ranges::for_each(warnings, warn);
  return warnings;
}

std::string answer_of_sweep(const std::filesystem::path& folder) {
  const std::vector<std::string> warnings = rebuild_tables(folder);
  std::string answer = report_sweep(folder);
  for (const std::string& warning : warnings) {
    answer += fmt::format("Warning: {}.\n", warning);
  }
  return answer;
}

}  // namespace posweep
