#include "launch/folder/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/report.h"
#include "launch/folder/run_config.h"
#include "launch/folder/stale.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

using Cells = std::vector<std::string>;

Cells operator+(Cells first, const Cells& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Cells columns(std::string_view names) { return split(names, ','); }

/// name_cells(), but with the encoding itself, since the tables have `variant` as well.
Cells table_names(const ListedRun& run) {
  Cells cells = name_cells(run);
  cells[kAxes.size()] = run.encoding();
  return cells;
}

constexpr std::string_view kCurveColumns = "step,tokens,split,loss,scored_on";
constexpr std::string_view kMetricColumns = "step,split,protocol,metric,eval_len,subset,value";

/// Writes all tables from one view of the runs.
class TableWriter {
 public:
  TableWriter(RunTracker& tracker, const std::vector<CurrentRun>& rows, fs::path out)
      : tracker_(tracker), rows_(rows), out_(std::move(out)) {
    for (std::size_t index = 0; const CellPlan& cell : tracker.plan().cells) {
      const std::size_t seeds = tracker.decisions().seed_count(index++);
      if (cell.may_add_seeds ||
          (!cell.interims.empty() && std::cmp_greater(seeds, cell.interims[0]))) {
        sequential_.insert(cell.name.levels);
      }
    }
  }

  void write() {
    write_measurements();
    write_file(out_ / "settings.csv", settings_text());
    std::string results = csv_line(
        Cells{"run_id"} + name_columns() +
        columns("selected,params,non_embedding_params,status,tokens,protocol,loss,perplexity,"
                "seconds,core_seconds,flops,epochs,tuning,tuned_options,search_space,cell_id,"
                "tuning_cell_id,seed_looks,inherited_tokens,parent_id,bigram_loss,folder,"
                "evaluation_key,loss_key,variant,challenged"));
    for (const CurrentRun& row : rows_) {
      results += result_line(row);
    }
    write_file(out_ / "results.csv", results);
  }

  void write_run_list() const {
    std::string text =
        csv_line(Cells{"run_id"} + name_columns() +
                 columns("role,cell,params,non_embedding_params,steps,batch_tokens,"
                         "train_tokens,flops_per_token,evaluation_key,folder,variant"));
    for (const CurrentRun& row : rows_) {
      const ListedRun& run = row.run;
      if (!run.id.empty()) {
        text += csv_line(
            Cells{run.id} + table_names(run) +
            Cells{run.task.is_trial() ? "tuning" : "plain", std::to_string(run.task.cell),
                  std::to_string(run.size.params), std::to_string(run.size.non_embedding_params),
                  std::to_string(run.size.steps), std::to_string(run.size.batch_tokens),
                  std::to_string(run.cell->train_tokens), exact_text(run.size.flops_per_token),
                  run.cell->evaluation_key, row.folder, run.name().encoding});
      }
    }
    write_file(out_ / "runs.csv", text);
  }

 private:
  /// How the run came to be, beyond the sweep file's names.
  Cells design_cells(const ListedRun& run, std::int64_t inherited_tokens) const {
    const CellPlan& cell = *run.cell;
    const auto tuning_cell = tracker_.decisions().was_challenged(run.task.cell)
                                 ? run.task.cell
                                 : tracker_.plan().tuning_cell(run.task.cell);
    const bool sequential = !run.task.is_trial() && sequential_.contains(cell.name.levels);
    return {run.options(),
            run.task.kind == Task::Kind::timing ? "" : cell.space.text(),
            std::to_string(run.task.cell),
            tuning_cell ? std::to_string(*tuning_cell) : "",
            sequential ? fmt::to_string(fmt::join(cell.tested_interims(), " ")) : "",
            std::to_string(inherited_tokens),
            run.parent_id,
            cell.bigram_loss ? exact_text(*cell.bigram_loss) : ""};
  }

  std::string result_line(const CurrentRun& row) const {
    const ListedRun& run = row.run;
    const RunSize& size = run.size;
    const RunState& state = row.view.state;
    const std::int64_t of_parent = state.tokens > 0 ? run.cell->inherited_tokens : 0;
    const std::int64_t tokens = of_parent + state.tokens;
    const std::int64_t inherited = of_parent + (state.trunk_steps * size.batch_tokens);
    const double epochs = static_cast<double>(tokens) / static_cast<double>(run.cell->train_tokens);
    return csv_line(
        Cells{run.id} + table_names(run) +
        Cells{fmt::to_string(row.selected), std::to_string(size.params),
              std::to_string(size.non_embedding_params), status_name(state.status),
              std::to_string(tokens), state.loss ? state.protocol : "",
              state.loss ? exact_text(*state.loss) : "",
              state.loss ? exact_text(std::exp(*state.loss)) : "", exact_text(state.seconds),
              exact_text(state.core_seconds),
              exact_text(size.flops_per_token * static_cast<double>(tokens - inherited)),
              run.cell->train_tokens > 0 ? exact_text(epochs) : "",
              fmt::to_string(run.task.is_trial())} +
        design_cells(run, inherited) +
        Cells{row.folder, state.loss ? state.evaluation_key : "", state.loss ? state.loss_key : "",
              run.name().encoding,
              fmt::to_string(tracker_.decisions().was_challenged(run.task.cell))});
  }

  /// The rows that `file` has now under `key`, each after the cells of `start`.
  std::string carried_over(const char* file, const std::string& key, const Cells& start,
                           std::string_view names, const Cells& end = {}) {
    std::string lines;
    for (const Cells& row : tracker_.tables().rows(file, key, columns(names))) {
      lines += csv_line(start + row + end);
    }
    return lines;
  }

  std::string settings_text() {
    std::string text = "cell_id,key,value\n";
    std::set<std::size_t> described;
    for (const auto& [run, path, selected, waits, view] : rows_) {
      if (run.task.is_trial() || !selected || view.state.step == 0 ||
          described.contains(run.task.cell)) {
        continue;
      }
      const std::size_t before = text.size();
      const std::string cell = std::to_string(run.task.cell);
      if (view.from_tables) {  // where its cell may have had another number
        const std::string old = tracker_.tables().rows("results.csv", run.id, {"cell_id"})[0][0];
        text += carried_over("settings.csv", old, {cell}, "key,value");
      }
      for (const auto& [key, value] : flat_settings(read_run_config(tracker_.folder_of(run)))) {
        text += csv_line({cell, key, value});
      }
      if (text.size() > before) {
        described.insert(run.task.cell);
      }
    }
    return text;
  }

  std::string curve_lines(const CurrentRun& row) {
    const Cells start = Cells{row.run.id} + table_names(row.run);
    const Cells variant = {row.run.name().encoding};
    if (row.view.from_tables) {
      return carried_over("curves.csv", row.run.id, start, kCurveColumns, variant);
    }
    std::string names = csv_line(start);
    names.pop_back();
    const RunState& state = row.view.state;
    const bool done = state.status == RunStatus::done;
    const auto [points, damage] =
        tracker_.folder_of(row.run).read_curve(done ? state.step : 0, done);
    if (!damage.empty()) {
      warn(damage);
    }
    const std::string end = csv_line(variant);
    std::string lines;
    for (const CurvePoint& point : points) {
      lines += fmt::format("{},{},{},{},{},{},{}", names, point.step,
                           row.run.cell->inherited_tokens + point.tokens, point.split, point.loss,
                           point.split == "valid" ? state.curve_key : "", end);
    }
    return lines;
  }

  /// The run's rows of metrics.csv or distances.csv, with these columns.
  std::vector<Cells> metric_rows(const CurrentRun& row, const char* table, const Cells& names) {
    if (row.view.from_tables) {
      return tracker_.tables().rows(table, row.run.id, names);
    }
    std::vector<Cells> rows;
    for (const Metric& one : tracker_.folder_of(row.run).more_metrics(table)) {
      rows.push_back({std::to_string(one.step), one.split, one.protocol, one.metric,
                      std::to_string(one.eval_len), one.subset, exact_text(one.value)});
      rows.back().resize(names.size());
    }
    return rows;
  }

  std::string metric_lines(const CurrentRun& row, const char* table, const Cells& names) {
    std::string lines;
    for (const Cells& cells : metric_rows(row, table, names)) {
      if (!is_stale(row.view, cells[1], cells[2], cells[3])) {
        lines += csv_line(Cells{row.run.id} + cells);
      }
    }
    return lines;
  }

  std::string added_lines(const CurrentRun& row, std::size_t width) {
    const fs::path file = tracker_.folder_of(row.run).path() / kAddedMetricsFile;
    if (!fs::exists(file)) {
      return "";
    }
    const std::string text = read_file(file);
    metrics_from_csv(text, file.string());  // It refuses a damaged file.
    std::string lines;
    for (CsvRow& added : parse_csv(text, file.string()) | std::views::drop(1)) {
      added.cells.resize(width);  // The direction is optional.
      lines += csv_line(Cells{row.run.id} + added.cells);
    }
    return lines;
  }

  std::string sample_line(const CurrentRun& row) {
    if (row.view.from_tables) {
      return carried_over("samples.csv", row.run.id, {row.run.id}, "text");
    }
    const std::string sample = tracker_.folder_of(row.run).sample();
    return sample.empty() ? "" : csv_line({row.run.id, sample});
  }

  void write_measurements() {
    // These may be larger than memory, so they are written run by run.
    PendingFile curves(out_ / "curves.csv");
    PendingFile metrics(out_ / "metrics.csv");
    PendingFile distances(out_ / kDistancesFile);
    append_to_file(curves.temporary_path(), csv_line(Cells{"run_id"} + name_columns() +
                                                     columns(kCurveColumns) + Cells{"variant"}));
    const Cells names = columns(kMetricColumns);
    const Cells with_direction = names + Cells{"higher_is_better"};
    append_to_file(metrics.temporary_path(), csv_line(Cells{"run_id"} + with_direction));
    append_to_file(distances.temporary_path(), csv_line(Cells{"run_id"} + names));
    std::string samples = "run_id,text\n";
    std::set<std::string> measured;
    for (const CurrentRun& row : rows_) {
      if (row.view.state.status == RunStatus::pending && row.view.state.step == 0) {
        continue;
      }
      std::string curve;
      std::string measurements;
      std::string by_distance;
      try {
        curve = curve_lines(row);
        // An unfinished run's metrics may be those of an evaluation that is no longer asked for.
        if (row.view.finished() && measured.insert(row.run.id).second) {
          measurements = metric_lines(row, "metrics.csv", with_direction);
          by_distance = metric_lines(row, kDistancesFile, names);
          samples += row.view.outdated ? "" : sample_line(row);
          measurements += added_lines(row, with_direction.size());
        }
      } catch (const std::runtime_error& error) {
        warn(fmt::format("{}; its rows are left out of the sweep's tables", error.what()));
      }
      append_to_file(curves.temporary_path(), curve);
      append_to_file(metrics.temporary_path(), measurements);
      append_to_file(distances.temporary_path(), by_distance);
    }
    curves.commit();
    metrics.commit();
    distances.commit();
    write_file(out_ / "samples.csv", samples);
  }

  RunTracker& tracker_;
  const std::vector<CurrentRun>& rows_;
  fs::path out_;
  /// The grid points where results decide, or once decided, how many seeds there are. Their tests
  /// must allow for that, even after the headline has moved elsewhere.
  std::set<ByAxis<std::string>> sequential_;
};

}  // namespace

std::vector<std::string> write_tables(const StoredPlan& stored, const fs::path& out) {
  if (stored.plan.cells.empty()) {
    return {};
  }
  RunTracker tracker = stored.reader();
  // Another job may have finished and written its tables while we wrote ours, over them. Then
  // nobody else would write again, so look once more.
  constexpr int kMaxPasses = 3;
  std::vector<CurrentRun> rows = tracker.current();
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    TableWriter writer(tracker, rows, out);
    writer.write();
    if (stored.folder.format() > 1) {  // in format 1, runs.csv is the plan
      writer.write_run_list();
    }
    const std::string written = count_statuses(rows);
    rows = tracker.current();
    if (count_statuses(rows) == written) {
      break;
    }
  }
  std::vector<std::string> warnings = reuse_warnings(rows, tracker.decisions());
  std::ranges::for_each(warnings, warn);
  return warnings;
}

std::vector<std::string> rebuild_tables(const SweepFolder& folder) {
  return write_tables(open_plan(folder), folder.path());
}

bool refresh_tables(const SweepFolder& folder, const fs::path& out) {
  const auto give_up = [](const std::string& cause) {
    warn(cause + "; using the tables as they are, which may be out of date");
    return false;
  };
  try {
    const StoredPlan stored = open_plan(folder);
    if (stored.plan.cells.empty()) {
      return false;
    }
    RunTracker tracker = stored.reader();
    std::set<std::string> listed;
    for (const CurrentRun& row : tracker.current()) {
      listed.insert(row.run.id);
    }
    if (const auto lost =
            std::ranges::count_if(tracker.tables().finished_ids(),
                                  [&](const std::string& id) { return !listed.contains(id); });
        lost > 0) {
      return give_up(fmt::format(
          "results.csv has {} finished runs that the folder's plan and decisions/ do not", lost));
    }
    write_tables(stored, out);
    return true;
  } catch (const DamagedPlan& error) {
    return give_up(error.what());
  } catch (const std::system_error& error) {
    return give_up(error.what());  // someone else's sweep may be read-only
  }
}

std::string answer_of_sweep(const SweepFolder& folder) {
  const std::vector<std::string> warnings = rebuild_tables(folder);
  std::string answer = report_sweep(folder.path());
  for (const std::string& warning : warnings) {
    answer += fmt::format("Warning: {}.\n", warning);
  }
  return answer;
}

}  // namespace posweep
