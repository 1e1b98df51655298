#include "analysis/tuning/record.h"

#include <fmt/format.h>

#include <algorithm>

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

/// "lowest", "highest" or nothing, for a key whose best loss at each value is `losses`.
std::string edge_of(const std::string& key, double chosen, const std::map<double, double>& losses,
                    bool automatic) {
  // An automatic search goes on while it gains, so it ends at an edge mostly where loss is flat.
  constexpr double kStillFalling = 0.03;
  if (losses.size() < 2) {
    return {};
  }
  const auto is_open = [&](const auto& outermost) {
    return !automatic || std::ranges::all_of(losses, [&](const auto& other) {
      return other.first == outermost->first || other.second - outermost->second > kStillFalling;
    });
  };
  // No list can go on below 0, or above 1 for a share. FoX's init_bias alone takes either sign.
  if (chosen <= losses.begin()->first && (chosen != 0 || has_word(key, "bias")) &&
      is_open(losses.begin())) {
    return "lowest";
  }
  const bool can_rise = chosen != 1 || !has_word(key, "fraction keep share ratio");
  return chosen >= losses.rbegin()->first && can_rise && is_open(losses.rbegin()) ? "highest" : "";
}

std::string edges_of(const TuningRecord& record, const std::string& search) {
  std::map<std::string, std::map<double, double>> losses = {{"lr", record.by_rate}};
  for (const auto& [options, loss] : record.by_options) {
    for (const auto& [key, value] : values_of(options)) {
      double& best = losses[key].emplace(value, loss).first->second;
      best = std::min(best, loss);
    }
  }
  std::map<std::string, double> chosen = values_of(record.options);
  chosen["lr"] = record.lr;
  std::vector<std::string> found;
  for (const auto& [key, value] : chosen) {
    const bool automatic = search.find(key + ": auto") != std::string::npos;
    if (const std::string edge = edge_of(key, value, losses[key], automatic); !edge.empty()) {
      found.push_back(fmt::format("{}{:g}, the {}", key == "lr" ? "" : key + "=", value, edge));
    }
  }
  return join(found, "; ");
}

}  // namespace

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
    const bool lost = run->outcome == Outcome::diverged || run->outcome == Outcome::unmeasured;
    if (run->lr > 0 && (lost || !std::isnan(loss))) {
      trials.push_back({{run->lr, number_in(candidates, run->options)},
                        static_cast<int>(number_in(seeds, run->seed)),
                        std::isnan(loss) ? HUGE_VAL : loss});
    }
  }
  for (const auto& [setting, score] : score_trials(trials).of) {
    double& best =
        record.by_options.emplace(candidates[setting.candidate], score.loss).first->second;
    best = std::min(best, score.loss);
    double& at_rate = record.by_rate.emplace(setting.lr, score.loss).first->second;
    at_rate = std::min(at_rate, score.loss);
  }
  record.edges = edges_of(record, runs[0]->search);
  record.runs = trials.size();
  record.seeds = seeds.size();
  return trials.empty() ? std::nullopt : std::optional(record);
}

}  // namespace posweep::analysis
