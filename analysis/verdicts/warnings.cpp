#include "analysis/verdicts/warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxExamples = 4;

struct Faults {
  std::vector<std::string> diverged;
  std::vector<std::string> failed;
  std::vector<std::string> copies;
  std::vector<std::string> protocols;
  std::vector<std::string> budgets;
  std::vector<std::string> training;
};

void check_cell(const Cell& runs, const std::string& name, Faults& faults) {
  Cell counted;
  std::ranges::copy_if(runs, std::back_inserter(counted), &Run::counts);
  const bool every_rate_diverged =
      counted.size() < runs.size() &&
      std::ranges::all_of(
          runs,
          [](const Run* run) { return run->counts() || run->outcome == Outcome::diverged; }) &&
      losses(counted).empty();
  if (count_of(counted, Outcome::diverged) > 0 || every_rate_diverged) {
    faults.diverged.push_back(name);
  }
  if (count_of(runs, Outcome::failed) > 0) {
    faults.failed.push_back(name);
  }
  const std::vector<double> values = losses(counted);
  if (values.size() > 1 && std::ranges::min(values) == std::ranges::max(values)) {
    faults.copies.push_back(name);
  }
}

void check_training(const Results& results, const GridPoint& grid_point, Faults& faults) {
  Cell runs = results.runs_at(grid_point);
  std::erase_if(
      runs, [](const Run* run) { return run->outcome != Outcome::done || !(run->progress > 0); });
  if (runs.empty()) {
    return;
  }
  const auto [least, most] = std::ranges::minmax(runs, {}, &Run::progress);
  if (most->progress > kEqualTraining * least->progress) {
    faults.training.push_back(fmt::format("{} ({} {:.12g}, {} {:.12g})",
                                          results.describe(grid_point),
                                          results.encodings()[least->encoding], least->progress,
                                          results.encodings()[most->encoding], most->progress));
  }
}

void check_grid_point(const Results& results, const GridPoint& grid_point, Faults& faults) {
  const Cell runs = results.runs_at(grid_point);
  if (!protocol_of(runs)) {
    faults.protocols.push_back(results.describe(grid_point));
  }
  if (std::ranges::any_of(runs, [&](const Run* run) { return run->budget != runs[0]->budget; })) {
    faults.budgets.push_back(results.describe(grid_point));
  }
}

}  // namespace

std::string first_few(std::vector<std::string> items, std::size_t limit, const char* separator) {
  if (items.size() > limit + 1) {
    items[limit] = fmt::format("and {} more", items.size() - limit);
    items.resize(limit + 1);
  }
  return join(items, separator);
}

bool is_provisional(const Results& results) {
  return std::ranges::any_of(results.runs(), [](const Run& run) {
    return run.outcome == Outcome::failed || run.outcome == Outcome::unfinished;
  });
}

std::vector<std::string> warnings_about(const Results& results) {
  std::map<GridPoint, std::map<std::size_t, Cell>> grid_points;
  for (const Run& run : results.runs()) {
    grid_points[run.grid_point][run.encoding].push_back(&run);
  }
  Faults faults;
  for (const auto& [grid_point, cells] : grid_points) {
    check_grid_point(results, grid_point, faults);
    check_training(results, grid_point, faults);
    for (const auto& [encoding, runs] : cells) {
      check_cell(runs, results.encodings()[encoding] + " at " + results.describe(grid_point),
                 faults);
    }
  }
  std::vector<std::string> warnings = results.notes().warnings;
  const auto add = [&](const std::vector<std::string>& cases, std::string_view sentence) {
    if (!cases.empty()) {
      warnings.push_back(fmt::format("{}: {}.", sentence, first_few(cases, kMaxExamples, "; ")));
    }
  };
  add(faults.diverged, "Runs diverged, which leaves their pairs undecided");
  add(faults.failed, "Runs failed");
  add(faults.protocols, "Runs were evaluated under different protocols and are not compared");
  add(faults.budgets, "The encodings had different budgets, so their gaps include that difference");
  const std::string& unit = results.notes().progress;
  add(faults.training,
      fmt::format("The encodings or their seeds trained {}, so their gaps include that difference",
                  unit == "tokens" ? "on different numbers of tokens"
                                   : "for different lengths, by the column " + unit));
  // Equal accuracies may be a floor or a ceiling, which measure_gap() allows for.
  if (results.measure().is_loss()) {
    add(faults.copies, "Every seed has exactly the same loss, so the noise is likely understated");
  }
  return warnings;
}

}  // namespace posweep::analysis
