#include "launch/folder/search_space.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace posweep {
namespace {

/// What the search sees where the learning rate is fixed. Any one value would do.
constexpr double kFixedRate = 1;

/// As tables spell it: without its section.
std::string short_name(const TunedKey& tuned) { return tuned.key.substr(tuned.key.find('.') + 1); }

}  // namespace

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
  return join(parts, "; ");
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
  return join(parts, "; ");
}

Overrides SearchSpace::lowest() const {
  // Stored decisions are found by a hash that includes this number, so it must never change.
  constexpr double kForAutomatic = 0.001;
  Overrides overrides;
  for (const TunedKey& tuned : keys) {
    overrides[tuned.key] = tuned.automatic ? kForAutomatic : std::ranges::min(tuned.values);
  }
  return overrides;
}

}  // namespace posweep
