#include "analysis/tuning/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/tuning/scores.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

std::size_t number_in(std::vector<std::string>& names, const std::string& name) {
  const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  if (index == names.size()) {
    names.push_back(name);
  }
  return index;
}

/// Reads "base=1000 fraction=0.5".
std::map<std::string, double> values_of(const std::string& options) {
  std::map<std::string, double> values;
  for (const std::string& option : split(options, ' ')) {
    if (const auto sides = split(option, '='); sides.size() == 2 && parse_exact(sides[1])) {
      values[sides[0]] = *parse_exact(sides[1]);
    }
  }
  return values;
}

}  // namespace

std::string TuningRecord::edge() const {
  if (by_rate.size() < 2 || std::isnan(lr)) {
    return {};
  }
  if (lr <= by_rate.begin()->first) {
    return "the lowest";
  }
  return lr >= by_rate.rbegin()->first ? "the highest" : "";
}

std::string TuningRecord::edges() const {
  std::vector<std::string> found;
  if (!edge().empty()) {
    found.push_back(fmt::format("{:g}, {}", lr, edge()));
  }
  std::map<std::string, std::set<double>> tried;
  for (const auto& [candidate, loss] : by_options) {
    for (const auto& [key, value] : values_of(candidate)) {
      tried[key].insert(value);
    }
  }
  for (const auto& [key, value] : values_of(options)) {
    const std::set<double>& values = tried[key];
    // No list can go on below 0, or above 1 for a share. FoX's init_bias alone takes either sign.
    const bool lowest =
        values.size() > 1 && value == *values.begin() && (value != 0 || has_word(key, "bias"));
    const bool highest = values.size() > 1 && value == *values.rbegin() &&
                         (value != 1 || !has_word(key, "fraction keep"));
    if (lowest || highest) {
      found.push_back(fmt::format("{}={:g}, the {}", key, value, lowest ? "lowest" : "highest"));
    }
  }
  return join(found, "; ");
}

std::optional<TuningRecord> tuning_of(const Results& results, const GridPoint& grid_point,
                                      std::size_t encoding) {
  Cell runs = results.trials(grid_point, encoding);
  if (runs.empty()) {
    return std::nullopt;
  }
  TuningRecord record{.grid_point = runs[0]->grid_point};
  const Cell& counted = results.cell(grid_point, encoding);
  // In someone else's table, every seed may have run at every rate.
  for (const Run* run : counted) {
    if (!runs[0]->tuning && std::ranges::count(runs, run->seed, &Run::seed) > 0) {
      runs.push_back(run);
    }
  }
  const auto selected = std::ranges::find_if(runs, &Run::selected);
  if (const Run* chosen = !counted.empty()         ? counted[0]
                          : selected != runs.end() ? *selected
                                                   : nullptr) {
    record.lr = chosen->lr;
    record.options = chosen->options;
  }
  std::vector<std::string> seeds;
  std::vector<std::string> candidates;
  std::vector<Trial> trials;
  for (const Run* run : runs) {
    const double loss = std::isnan(run->validation_loss) ? results.measure().sign() * run->loss
                                                         : run->validation_loss;
    if (run->lr > 0 && (run->outcome == Outcome::diverged || !std::isnan(loss))) {
      trials.push_back({{run->lr, number_in(candidates, run->options)},
                        static_cast<int>(number_in(seeds, run->seed)),
                        std::isnan(loss) ? HUGE_VAL : loss});
    }
  }
  for (const auto& [setting, score] : score_trials(trials).of) {
    double& best =
        record.by_options.emplace(candidates[setting.candidate], score.loss).first->second;
    best = std::min(best, score.loss);
    if (candidates[setting.candidate] == record.options) {
      record.by_rate[setting.lr] = score.loss;
    }
  }
  record.runs = trials.size();
  record.seeds = seeds.size();
  return trials.empty() ? std::nullopt : std::optional(record);
}

}  // namespace posweep::analysis
