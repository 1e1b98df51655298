#include "analysis/output/perplexity_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/statistics/sample.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

std::string perplexity_text(const Cell& cell) {
  std::vector<double> values = losses(cell);
  std::ranges::transform(values, values.begin(), [](double loss) { return std::exp(loss); });
  std::string text;
  if (!values.empty()) {
    const double centre = mean(values);
    const auto written = [&](double value) {
      return centre >= 1e6 ? fmt::format("{:.2e}", value)
                           : fmt::format("{:.{}f}", value, centre < 10 ? 3 : 2);
    };
    text = written(centre) + (values.size() > 1 ? " ± " + written(standard_deviation(values)) : "");
  }
  std::vector<std::string> missing;
  for (const auto& [outcome, word] :
       {std::pair(Outcome::diverged, "diverged"), std::pair(Outcome::failed, "failed"),
        std::pair(Outcome::unfinished, "unfinished")}) {
    if (const int count = count_of(cell, outcome); count > 0) {
      missing.push_back(fmt::format("{} {}", count, word));
    }
  }
  if (missing.empty()) {
    return text.empty() ? "-" : text;
  }
  return text.empty() ? join(missing, ", ") : fmt::format("{} ({})", text, join(missing, ", "));
}

}  // namespace

std::vector<std::size_t> best_first(const Results& results, const std::vector<Place>& line) {
  std::vector<std::pair<std::vector<double>, std::size_t>> keyed;
  for (std::size_t encoding = 0; encoding < results.encodings().size(); ++encoding) {
    std::vector<double> key;
    for (const Place& place : line | std::views::reverse) {
      const double loss = mean(losses(results.cell(place, encoding)));
      key.push_back(std::isnan(loss) ? HUGE_VAL : loss);
    }
    keyed.emplace_back(key, encoding);
  }
  std::ranges::sort(keyed);
  const auto order = keyed | std::views::values;
  return {order.begin(), order.end()};
}

Grid perplexity_table(const Results& results, const std::vector<Place>& line, Axis axis) {
  Grid grid = {{"encoding"}};
  for (const Place& place : line) {
    grid[0].push_back(results.level(place, axis));
  }
  for (const std::size_t encoding : best_first(results, line)) {
    auto& row = grid.emplace_back(1, results.encodings()[encoding]);
    for (const Place& place : line) {
      row.push_back(perplexity_text(results.cell(place, encoding)));
    }
  }
  return grid;
}

}  // namespace posweep::analysis
