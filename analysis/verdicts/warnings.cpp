#include "analysis/verdicts/warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/verdicts/gap.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxExamples = 1;

struct Faults {
  std::vector<std::string> diverged;
  std::vector<std::string> failed;
  std::vector<std::string> copies;
  std::vector<std::string> protocols;
};

void check_cell(const Results& results, const Cell& runs, const std::string& name, Faults& faults) {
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
  if (has_copied_seeds(results, counted)) {
    faults.copies.push_back(name);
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
    if (!protocol_of(results.runs_at(grid_point))) {
      faults.protocols.push_back(results.describe(grid_point));
    }
    for (const auto& [encoding, runs] : cells) {
      check_cell(results, runs,
                 results.encodings()[encoding] + " at " + results.describe(grid_point), faults);
    }
  }
  std::vector<std::string> warnings;
  const auto add = [&](const std::vector<std::string>& cases, std::string_view sentence) {
    if (!cases.empty()) {
      warnings.push_back(fmt::format("{}: {}.", sentence, first_few(cases, kMaxExamples, "; ")));
    }
  };
  add(faults.diverged, "Runs diverged, which leaves their pairs undecided");
  add(faults.failed, "Runs failed");
  add(faults.protocols, "Runs were evaluated under different protocols and are not compared");
  add(faults.copies, "Seeds have exactly the same result, which leaves their pairs undecided");
  return warnings;
}

}  // namespace posweep::analysis
