#include "launch/folder/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/report.h"
#include "launch/folder/run_config.h"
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

/// How the run came to be, beyond the sweep file's names.
Cells design_cells(const ListedRun& run, std::int64_t inherited_tokens) {
  const CellRule& rule = *run.rule;
  const bool looked = run.role != RunRole::tuning && rule.looks.size() > 1;
  return {run.lr > 0 ? rule.variants.at(run.variant).options : "",
          rule.search_space,
          std::to_string(run.cell),
          rule.tuning_cell ? std::to_string(*rule.tuning_cell) : "",
          looked ? fmt::to_string(fmt::join(rule.looks, " ")) : "",
          std::to_string(inherited_tokens),
          run.parent_id,
          std::isnan(rule.bigram_loss) ? "" : exact_text(rule.bigram_loss),
          run.folder};
}

std::string result_line(const CurrentRun& row) {
  const ListedRun& run = row.run;
  const RunState& state = row.view.state;
  const std::int64_t of_parent = state.tokens > 0 ? run.rule->inherited_tokens : 0;
  const std::int64_t tokens = of_parent + state.tokens;
  const std::int64_t inherited = of_parent + (state.trunk_steps * run.batch_tokens);
  const double epochs = static_cast<double>(tokens) / static_cast<double>(run.train_tokens);
  return csv_line(Cells{run.id} + name_cells(run) +
                  Cells{fmt::to_string(row.selected), std::to_string(run.params),
                        std::to_string(run.non_embedding_params), status_name(state.status),
                        std::to_string(tokens), state.loss ? state.protocol : "",
                        state.loss ? exact_text(*state.loss) : "",
                        state.loss ? exact_text(std::exp(*state.loss)) : "",
                        exact_text(state.seconds), exact_text(state.core_seconds),
                        exact_text(run.flops_per_token * static_cast<double>(tokens - inherited)),
                        run.train_tokens > 0 ? exact_text(epochs) : "",
                        fmt::to_string(run.role == RunRole::tuning)} +
                  design_cells(run, inherited));
}

std::string settings_text(const SweepFolder& folder, const std::vector<CurrentRun>& rows) {
  std::string text = "cell_id,key,value\n";
  std::set<std::size_t> described;
  for (const CurrentRun& row : rows) {
    if (row.run.role == RunRole::tuning || row.view.state.step == 0 ||
        described.contains(row.run.cell)) {
      continue;
    }
    for (const auto& [key, value] : flat_settings(read_run_config(folder.folder_of(row.run)))) {
      text += csv_line({std::to_string(row.run.cell), key, value});
      described.insert(row.run.cell);
    }
  }
  return text;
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
    lines += fmt::format("{},{},{},{},{},{}\n", names, point.step,
                         run.rule->inherited_tokens + point.tokens, point.split, point.loss,
                         point.split == "valid" ? state.curve_key : "");
  }
  return lines;
}

std::string metric_lines(const ListedRun& run, const std::vector<Metric>& metrics) {
  std::string lines;
  for (const Metric& row : metrics) {
    lines += csv_line({run.id, std::to_string(row.step), row.split, row.protocol, row.metric,
                       std::to_string(row.eval_len), row.subset, exact_text(row.value)});
  }
  return lines;
}

void write_tables(const SweepFolder& folder, const std::vector<CurrentRun>& rows) {
  std::string results = csv_line(Cells{"run_id"} + name_columns() +
                                 Cells{"selected",
                                       "params",
                                       "non_embedding_params",
                                       "status",
                                       "tokens",
                                       "protocol",
                                       "loss",
                                       "perplexity",
                                       "seconds",
                                       "core_seconds",
                                       "flops",
                                       "epochs",
                                       "tuning",
                                       "tuned_options",
                                       "search_space",
                                       "cell_id",
                                       "tuning_cell_id",
                                       "seed_looks",
                                       "inherited_tokens",
                                       "parent_id",
                                       "bigram_loss",
                                       "folder"});
  // These may be larger than memory.
  PendingFile curves(folder.path() / "curves.csv");
  PendingFile metrics(folder.path() / "metrics.csv");
  PendingFile distances(folder.path() / kDistancesFile);
  append_to_file(curves.temporary_path(),
                 csv_line(Cells{"run_id"} + name_columns() +
                          Cells{"step", "tokens", "split", "loss", "scored_on"}));
  for (const PendingFile* file : {&metrics, &distances}) {
    append_to_file(file->temporary_path(),
                   "run_id,step,split,protocol,metric,eval_len,subset,value\n");
  }
  std::string samples = "run_id,text\n";
  std::set<std::string> measured;
  for (const CurrentRun& row : rows) {
    const ListedRun& run = row.run;
    results += result_line(row);
    if (row.view.state.status == RunStatus::pending && row.view.state.step == 0) {
      continue;
    }
    std::string curve;
    std::string measurements;
    try {
      curve = curve_lines(run, folder.folder_of(run), row.view.state);
      // An unfinished run's metrics may be those of an evaluation that is no longer asked for.
      if (row.view.finished() && measured.insert(run.id).second) {
        const RunFolder own = folder.folder_of(run);
        measurements = metric_lines(run, own.metrics());
        measurements += metric_lines(run, own.more_metrics(kAddedMetricsFile));
        append_to_file(distances.temporary_path(),
                       metric_lines(run, own.more_metrics(kDistancesFile)));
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
  distances.commit();
  write_file(folder.path() / "samples.csv", samples);
  write_file(folder.path() / "settings.csv", settings_text(folder, rows));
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
    write_tables(sweep, rows);
    const std::string written = count_statuses(rows);
    rows = tracker.current();
    if (count_statuses(rows) == written) {
      break;
    }
  }
  std::vector<std::string> warnings = reuse_warnings(rows);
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
