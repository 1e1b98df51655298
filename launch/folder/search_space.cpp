#include "launch/folder/search_space.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "support/text.h"

namespace posweep {
namespace {

/// What the search sees where the learning rate is fixed. Any one value would do.
constexpr double kFixedRate = 1;

/// As tables spell it: the rate and an encoding's options without their section.
std::string short_name(const TunedKey& tuned) {
  const bool bare = tuned.key == kLearningRateKey || tuned.key.starts_with("encoding.");
  return bare ? tuned.key.substr(tuned.key.find('.') + 1) : tuned.key;
}

}  // namespace

TunedKey TunedKey::on_grid(std::string key, const Range& range, bool whole) {
  const double most = key == kLearningRateKey ? 8 : 4;  // a factor of 256 at the usual steps
  const SearchGrid& grid = range.grid;
  TunedKey tuned{std::move(key), {grid.start}, true, grid.step, grid.linear, whole};
  const double grain = tuned.dimension().grain;
  for (const auto& [steps, sign] : {std::pair(&tuned.steps_down, -1), {&tuned.steps_up, 1}}) {
    const auto value = [&](double further) { return tuned.value_at(sign * (*steps + further)); };
    while (*steps < most && range.contains(value(grain)) && value(grain) != value(0)) {
      *steps += grain;
    }
  }
  return tuned;
}

analysis::Dimension TunedKey::dimension() const {
  if (automatic) {
    return {-steps_down, steps_up, whole ? 1 : 0.5};
  }
  const auto count = static_cast<double>(values.size());
  return {-std::floor(count / 2), std::ceil(count / 2) - 1};
}

double TunedKey::value_at(double coordinate) const {
  if (!automatic) {
    std::vector<double> sorted = values;
    std::ranges::sort(sorted);
    return sorted.at(std::lround(coordinate - dimension().low));
  }
  const double value =
      linear ? values[0] + (coordinate * step) : values[0] * std::pow(step, coordinate);
  return whole ? std::round(value) : std::stod(fmt::format("{:.3g}", value));
}

double TunedKey::coordinate_of(double value) const {
  const auto [low, high, grain] = dimension();
  double nearest = low;
  for (int index = 1; low + (index * grain) <= high; ++index) {
    const double next = low + (index * grain);
    nearest =
        std::abs(value_at(next) - value) < std::abs(value_at(nearest) - value) ? next : nearest;
  }
  return nearest;
}

std::vector<Overrides> SearchSpace::first_trials() const {
  std::vector<Overrides> trials;
  if (is_bayesian()) {
    std::ranges::transform(analysis::first_points(dimensions(), analysis::Point(keys.size())),
                           std::back_inserter(trials),
                           std::bind_front(&SearchSpace::overrides_at, this));
  } else {
    std::ranges::transform(
        search().first_trials(), std::back_inserter(trials),
        [&](const analysis::Trial& trial) { return overrides_of(trial.setting); });
  }
  return trials;
}

std::size_t SearchSpace::most_trials() const {
  // The first round has 1 + 2 runs for each key.
  return is_bayesian() ? std::max(kMaxTuningRuns, 6 + (2 * keys.size())) : search().most_trials();
}

bool SearchSpace::is_bayesian() const {
  return std::ranges::any_of(keys, [](const TunedKey& tuned) { return tuned.step > 0; });
}

std::vector<analysis::Dimension> SearchSpace::dimensions() const {
  std::vector<analysis::Dimension> all;
  std::ranges::transform(keys, std::back_inserter(all), &TunedKey::dimension);
  return all;
}

Overrides SearchSpace::overrides_at(const analysis::Point& point) const {
  Overrides overrides;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    overrides[keys[i].key] = keys[i].value_at(point.at(i));
  }
  return overrides;
}

analysis::Point SearchSpace::point_of(const Overrides& overrides) const {
  analysis::Point point;
  for (const TunedKey& tuned : keys) {
    point.push_back(tuned.coordinate_of(overrides.at(tuned.key)));
  }
  return point;
}

std::vector<Overrides> SearchSpace::candidates() const {
  std::vector<Overrides> all(1);
  for (const TunedKey& tuned : keys) {
    if (tuned.key == kLearningRateKey) {
      continue;
    }
    for (const Overrides& so_far : std::exchange(all, {})) {
      for (const double value : tuned.values) {
        all.emplace_back(so_far)[tuned.key] = value;
      }
    }
  }
  return all;
}

analysis::Search SearchSpace::search() const {
  return {.rates = tunes_learning_rate() ? keys[0].values : std::vector{kFixedRate},
          .automatic = tunes_learning_rate() && keys[0].automatic,
          .candidates = candidates().size()};
}

Overrides SearchSpace::overrides_of(analysis::Setting setting) const {
  Overrides overrides = candidates().at(setting.candidate);
  overrides[kLearningRateKey] = setting.lr;
  return restrict(std::move(overrides));
}

analysis::Setting SearchSpace::setting_of(Overrides overrides) const {
  overrides = restrict(std::move(overrides));
  const double lr = tunes_learning_rate() ? overrides[kLearningRateKey] : kFixedRate;
  overrides.erase(kLearningRateKey);
  const std::vector<Overrides> all = candidates();
  return {lr, static_cast<std::size_t>(std::ranges::find(all, overrides) - all.begin())};
}

Overrides SearchSpace::restrict(Overrides overrides) const {
  std::erase_if(overrides, [&](const auto& entry) {
    return std::ranges::count(keys, entry.first, &TunedKey::key) == 0;
  });
  return overrides;
}

std::string SearchSpace::text() const {
  std::vector<std::string> parts;
  parts.reserve(keys.size());
  for (const TunedKey& tuned : keys) {
    parts.push_back(tuned.automatic
                        ? short_name(tuned) + ": auto"
                        : fmt::format("{}: {} values", short_name(tuned), tuned.values.size()));
  }
  return join(parts, "; ") + (aim.is_default() ? "" : "; by " + aim.name());
}

std::string SearchSpace::options_text(const Overrides& overrides) const {
  std::vector<std::string> parts;
  for (const TunedKey& tuned : keys) {
    if (tuned.key != kLearningRateKey && overrides.contains(tuned.key)) {
      parts.push_back(fmt::format("{}={}", short_name(tuned), overrides.at(tuned.key)));
    }
  }
  return join(parts, " ");
}

std::string SearchSpace::canonical() const {
  std::vector<std::string> parts;
  for (TunedKey tuned : keys) {
    std::ranges::sort(tuned.values);
    parts.push_back(tuned.automatic ? tuned.key + " auto"
                                    : fmt::format("{} {}", tuned.key, tuned.values));
  }
  std::ranges::sort(parts);
  return join(parts, "; ") +
         (aim.is_default() ? "" : fmt::format("; {} {}", aim.sign(), aim.name()));
}

Overrides SearchSpace::lowest() const {
  // Stored decisions are found by a hash that includes this number, so it must never change.
  constexpr double kForAutomatic = 0.001;
  Overrides overrides;
  for (const TunedKey& tuned : keys) {
    if (!tuned.automatic || tuned.key == kLearningRateKey) {  // The others keep their baselines.
      overrides[tuned.key] = tuned.automatic ? kForAutomatic : std::ranges::min(tuned.values);
    }
  }
  return overrides;
}

}  // namespace posweep
