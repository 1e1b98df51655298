#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analysis/output/format.h"
#include "analysis/output/tables.h"
#include "analysis/statistics/sample.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

/// A row for each encoding, and a column for each name that `column_of` gives; an empty name leaves
/// a measurement out. Only measurements with the run's own length and protocol are used.
Grid measured(const Findings& findings, const GridPoint& grid_point,
              const std::function<std::string(const Metric&)>& column_of) {
  const auto length = parse_integer(findings.results.level(grid_point, Axis::seq_len));
  std::map<std::string, std::map<std::size_t, std::vector<double>>> columns;
  for (const Run* run : findings.results.runs_at(grid_point)) {
    for (const Metric& row : findings.measurements.of(*run).metrics) {
      if (run->outcome == Outcome::done && row.eval_len == length &&
          row.protocol == run->protocol && std::isfinite(row.value) && !column_of(row).empty()) {
        columns[column_of(row)][run->encoding].push_back(row.metric == "loss" ? std::exp(row.value)
                                                                              : row.value);
      }
    }
  }
  Grid grid = {{"encoding"}};
  if (columns.empty()) {
    return grid;
  }
  for (const auto& [name, values] : columns) {
    grid[0].push_back(name);
  }
  for (const std::size_t encoding : best_first(findings.results, {grid_point})) {
    auto& row = grid.emplace_back(1, findings.name(encoding));
    for (auto& [name, values] : columns) {
      row.push_back(mean_and_std_dev(values[encoding]));
    }
  }
  return grid;
}

std::vector<double> known(const Cell& runs, double Run::* member) {
  std::vector<double> values;
  for (const Run* run : runs) {
    if (!std::isnan(run->*member)) {
      values.push_back(run->*member);
    }
  }
  return values;
}

double total(const Cell& runs, double Run::* member) {
  const std::vector<double> values = known(runs, member);
  return mean(values) * static_cast<double>(values.size());
}

std::string count_text(double value) { return std::isnan(value) ? kNoValue : human_count(value); }

std::string time_text(double seconds) {
  return std::isfinite(seconds) ? human_duration(seconds) : kNoValue;
}

Cell finished(Cell runs) {
  std::erase_if(runs, [](const Run* run) { return run->outcome != Outcome::done; });
  return runs;
}

}  // namespace

Table subset_table(const Findings& findings, const GridPoint& grid_point) {
  Grid grid = measured(findings, grid_point, [](const Metric& row) {
    return row.metric == "loss" && row.split == "valid" ? row.subset : "";
  });
  if (grid[0].size() > grid.size()) {  // a page has more room for rows than for columns
    Grid turned(grid[0].size());
    for (const auto& row : grid) {
      for (std::size_t column = 0; column < row.size(); ++column) {
        turned[column].push_back(row[column]);
      }
    }
    turned[0][0] = "subset";
    grid = std::move(turned);
  }
  return {
      fmt::format("Validation perplexity by subset at {}", findings.results.describe(grid_point)),
      grid};
}

Table measure_table(const Findings& findings, const GridPoint& grid_point) {
  return {fmt::format("Other measures at {}", findings.results.describe(grid_point)),
          measured(findings, grid_point, [](const Metric& row) {
            static const std::map<std::string, std::string> kNames = {
                {"loss", "perplexity"},
                {"word_perplexity", "word perplexity"},
                {"bits_per_byte", "bits per byte"}};
            const bool shown = row.subset.empty() && kNames.contains(row.metric);
            return shown ? fmt::format("{} ({})", kNames.at(row.metric), row.split) : "";
          })};
}

Table accuracy_table(const Findings& findings, const GridPoint& grid_point) {
  std::map<std::pair<std::string, std::int64_t>, std::map<std::size_t, std::vector<double>>> tests;
  for (const Run* run : finished(findings.results.runs_at(grid_point))) {
    for (const Metric& row : findings.measurements.of(*run).metrics) {
      if (row.metric == "accuracy" && std::isfinite(row.value)) {
        tests[{row.subset, row.eval_len}][run->encoding].push_back(100 * row.value);
      }
    }
  }
  Table table{.caption = fmt::format("Right targets in percent, by the problems' size, at {}",
                                     findings.results.describe(grid_point)),
              .grid = {{"condition", "size"}},
              .text_columns = 2};
  const std::vector<std::size_t> order = best_first(findings.results, {grid_point});
  for (const std::size_t encoding : order) {
    table.grid[0].push_back(findings.name(encoding));
  }
  for (auto& [test, values] : tests) {
    table.grid.push_back(
        {test.first.empty() ? "as in training" : test.first, std::to_string(test.second)});
    for (const std::size_t encoding : order) {
      table.grid.back().push_back(mean_and_std_dev(values[encoding]));
    }
  }
  return table;
}

Table size_cost_table(const Findings& findings) {
  const auto& sizes = findings.results.levels(Axis::size);
  std::vector<Cell> by_size(sizes.size());
  bool any_cost = false;
  for (const Run& run : findings.results.runs()) {
    by_size[run.grid_point[Axis::size]].push_back(&run);
    any_cost = any_cost || run.tokens > 0 || run.flops > 0 || run.seconds > 0;
  }
  Table table{.caption =
                  "All finished runs, tuning included. Times also count runs that did not "
                  "finish",
              .grid = {{"size", "runs", "parameters", "most epochs", "tokens", "FLOPs", "run time",
                        "core time"}}};
  for (std::size_t size = 0; size < sizes.size() && any_cost; ++size) {
    const Cell done = finished(by_size[size]);
    const double flops = total(done, &Run::flops);
    table.grid.push_back({sizes[size], std::to_string(done.size()),
                          count_text(median(known(by_size[size], &Run::params))),
                          fixed(quantile(known(done, &Run::epochs), 1), 2),
                          count_text(total(done, &Run::tokens)),
                          std::isnan(flops) ? kNoValue : fmt::format("{:.2e}", flops),
                          time_text(total(by_size[size], &Run::seconds)),
                          time_text(total(by_size[size], &Run::core_seconds))});
  }
  return table;
}

Table encoding_cost_table(const Findings& findings) {
  const GridPoint& grid_point = findings.headline_slice.grid_point();
  const auto core_times = [&](std::size_t encoding) {
    return known(finished(findings.results.cell(grid_point, encoding)), &Run::core_seconds);
  };
  const double unit = median(core_times(findings.baseline));
  Table table{
      .caption = fmt::format("One run at {}: the median over seeds. Other work on the machine "
                             "moves these times; `posweep bench` measures speed",
                             findings.results.describe(grid_point)),
      .grid = {{"encoding", "parameters", "run time", "core time",
                "relative to " + findings.name(findings.baseline), "range over seeds"}}};
  for (const std::size_t encoding : best_first(findings.results, {grid_point})) {
    const Cell done = finished(findings.results.cell(grid_point, encoding));
    const std::vector<double> times = core_times(encoding);
    const auto relative = [&](double share) { return fixed(quantile(times, share) / unit, 2); };
    if (!known(done, &Run::seconds).empty()) {
      table.grid.push_back(
          {findings.name(encoding), count_text(done[0]->params),
           time_text(median(known(done, &Run::seconds))), time_text(median(times)), relative(0.5),
           times.size() > 1 && unit > 0 ? relative(0) + " to " + relative(1) : kNoValue});
    }
  }
  return table;
}

Table missing_table(const Findings& findings) {
  Table table{.caption = "Runs without a result",
              .grid = {{"state", "encoding", "where", "seed", "run"}},
              .text_columns = 5};
  for (const Outcome outcome : kMissingOutcomes) {
    for (const Run& run : findings.results.runs()) {
      // Abandoning a trial is part of tuning.
      if (run.outcome == outcome && (run.counts() || outcome != Outcome::unmeasured)) {
        table.grid.push_back(
            {outcome_name(outcome), findings.name(run.encoding),
             findings.results.describe(run.grid_point),
             run.seed + (run.counts() ? "" : fmt::format(" (tuning, lr {:g})", run.lr)), run.id});
      }
    }
  }
  return table;
}

}  // namespace posweep::analysis
