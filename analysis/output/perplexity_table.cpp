#include "analysis/output/perplexity_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "analysis/output/format.h"
#include "analysis/statistics/sample.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

std::string perplexity_text(const Cell& cell, const Measure& measure) {
  std::vector<double> values = losses(cell);
  std::ranges::transform(values, values.begin(),
                         [&](double value) { return measure.is_loss() ? std::exp(value) : value; });
  std::string text = protocol_of(cell) ? mean_and_std_dev(values) : "mixed protocols";
  std::vector<std::string> missing;
  for (const Outcome outcome : kMissingOutcomes) {
    if (const int count = count_of(cell, outcome); count > 0) {
      missing.push_back(fmt::format("{} {}", count, outcome_name(outcome)));
    }
  }
  if (missing.empty()) {
    return text;
  }
  return values.empty() ? join(missing, ", ") : fmt::format("{} ({})", text, join(missing, ", "));
}

/// The number of seeds behind the means: "3", "2-3" if the encodings differ, or "0" with no mean.
std::string seeds_at(const Results& results, const GridPoint& grid_point) {
  std::set<int> counts;
  for (std::size_t encoding = 0; encoding < results.encodings().size(); ++encoding) {
    counts.insert(count_of(results.cell(grid_point, encoding), Outcome::done));
  }
  if (counts.size() > 1) {
    counts.erase(0);
  }
  return counts.size() == 1 ? std::to_string(*counts.begin())
                            : fmt::format("{}-{}", *counts.begin(), *counts.rbegin());
}

std::string perplexity_title(const Results& results, const std::vector<GridPoint>& line,
                             Axis axis) {
  std::vector<std::string> seeds;
  seeds.reserve(line.size());
  for (const GridPoint& grid_point : line) {
    seeds.push_back(seeds_at(results, grid_point));
  }
  if (std::ranges::count(seeds, seeds[0]) == std::ssize(seeds)) {
    seeds.resize(1);
  }
  std::string basis = "mean ± standard deviation over " + listed(seeds) + " seeds";
  if (seeds == std::vector<std::string>{"0"}) {
    basis = "with no finished run";
  } else if (seeds == std::vector<std::string>{"1"}) {
    basis = "from one seed";
  }
  const Measure& measure = results.measure();
  return fmt::format("{}{} by {}{}, {}",
                     measure.is_loss() ? "Validation perplexity" : measure.metric, measure.scope(),
                     axis_word(axis), context_of(results, line[0], axis), basis);
}

}  // namespace

std::vector<std::vector<GridPoint>> headline_first(const Findings& findings) {
  auto lines = findings.results.lines(findings.headline_slice.axis);
  const auto headline_slice = std::ranges::find(lines, findings.headline_slice.line);
  std::rotate(lines.begin(), headline_slice, headline_slice + 1);
  return lines;
}

std::string mean_and_std_dev(const std::vector<double>& values) {
  const double centre = mean(values);
  const auto written = [&](double value) {
    return centre >= 1e6 ? fmt::format("{:.2e}", value) : fixed(value, centre < 10 ? 3 : 2);
  };
  return written(centre) + (values.size() > 1 ? " ± " + written(standard_deviation(values)) : "");
}

std::vector<std::size_t> best_first(const Results& results, const std::vector<GridPoint>& line) {
  std::vector<std::pair<std::vector<double>, std::size_t>> keyed;
  for (std::size_t encoding = 0; encoding < results.encodings().size(); ++encoding) {
    std::vector<double> key;
    for (const GridPoint& grid_point : line | std::views::reverse) {
      const double loss = mean(losses(results.cell(grid_point, encoding)));
      key.push_back(std::isnan(loss) ? HUGE_VAL : results.measure().sign() * loss);
    }
    keyed.emplace_back(key, encoding);
  }
  std::ranges::sort(keyed);
  const auto order = keyed | std::views::values;
  return {order.begin(), order.end()};
}

void add_column(Table& table, const std::string& name, const Results& results,
                const GridPoint& grid_point, const std::vector<std::size_t>& rows) {
  const std::size_t best = best_first(results, {grid_point})[0];
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const Cell& cell = results.cell(grid_point, rows[row]);
    if (rows[row] == best && rows.size() > 1 && count_of(cell, Outcome::done) > 0) {
      table.bold.emplace(row + 1, table.grid[0].size());
    }
    table.grid[row + 1].push_back(perplexity_text(cell, results.measure()));
  }
  table.grid[0].push_back(name);
}

Table perplexity_table(const Results& results, const std::vector<GridPoint>& line, Axis axis) {
  Table table{perplexity_title(results, line, axis), {{"encoding"}}};
  const std::vector<std::size_t> order = best_first(results, line);
  for (const std::size_t encoding : order) {
    table.grid.push_back({results.encodings()[encoding]});
  }
  for (const GridPoint& grid_point : line) {
    add_column(table, results.level(grid_point, axis), results, grid_point, order);
  }
  return table;
}

}  // namespace posweep::analysis
