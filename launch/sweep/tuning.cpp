#include "launch/sweep/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <span>

#include "analysis/statistics/interims.h"
#include "encodings/read.h"
#include "launch/sweep/axes.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr double kMaxCandidates = 64;

template <typename Value>
void reject_repeat(std::set<Value>& seen, Value value, const Config& item, std::string_view list) {
  if (!seen.insert(value).second) {
    throw InputError(item.where(), fmt::format("{} has {} twice, which would count one run as two; "
                                               "remove one",
                                               list, item.scalar()));
  }
}

std::vector<Config> distinct_numbers(const Config& given, const std::string& name) {
  std::set<double> seen;
  std::vector<Config> values = filled_list(given, name);
  for (const Config& value : values) {
    reject_repeat(seen, value.as_number(name), value, name);
  }
  return values;
}

/// Replaces the value at a dotted path, and keeps the line that it came from for messages.
Config replaced(Config node, std::span<const std::string> path, const Config& value) {
  if (path.empty()) {
    return value.located(node.where());
  }
  if (node.is_list()) {
    std::vector<Config> items = node.items();
    Config& item = items.at(std::stoul(path[0]));
    item = replaced(item, path.subspan(1), value);
    return Config::list(items).located(node.where());
  }
  const Config* inner = node.find(path[0]);
  node.set(path[0], replaced(inner == nullptr ? Config() : *inner, path.subspan(1), value));
  return node;
}

/// Whether `key` has a list where the entry's type takes one number. A type stops asking for keys
/// at its first fault, so each such list before this one must first give way to a number.
bool is_tuned(Config entry, const std::string& key) {
  if (!entry.at(key).is_list() || entry.find("type") == nullptr) {
    return false;
  }
  while (true) {
    const std::vector<OptionInfo> keys = keys_of_encoding(entry, {});
    const auto stopped = std::ranges::find_if(keys, [&](const OptionInfo& option) {
      const Config* given = entry.find(option.key);
      return option.number && given != nullptr && !given->items().empty();
    });
    if (stopped == keys.end() || stopped->key == key) {
      return stopped != keys.end();
    }
    entry.set(stopped->key, Config(entry.at(stopped->key).items()[0]));
  }
}

/// Leaves the list's first value in `settings`, and enters a list of several in the space.
void take_list(const Config& list, const std::string& key, const std::string& name,
               Config& settings, SearchSpace& space) {
  const std::vector<Config> values = distinct_numbers(list, name);
  settings = replaced(settings, split(key, '.'), values[0]);
  if (values.size() > 1) {
    TunedKey& tuned = space.keys.emplace_back(key);
    std::ranges::transform(values, std::back_inserter(tuned.values),
                           [&](const Config& value) { return value.as_number(name); });
  }
}

/// Takes each list of values in an encoding's entry, at any depth. `path` is such as "parts.0.".
void take_lists(const Config& entry, const std::string& path, Config& settings,
                SearchSpace& space) {
  for (std::size_t i = 0; i < entry.items().size(); ++i) {
    take_lists(entry.items()[i], fmt::format("{}{}.", path, i), settings, space);
  }
  for (const auto& [key, inner] : entry.entries()) {
    if (is_tuned(entry, key)) {
      take_list(inner, fmt::format("encoding.{}{}", path, key), path + key, settings, space);
    } else {
      take_lists(inner, fmt::format("{}{}.", path, key), settings, space);
    }
  }
}

void check_combinations(const SweepCell& cell) {
  double combinations = 1;
  for (const TunedKey& tuned : cell.space.keys) {
    combinations *= tuned.key == kLearningRateKey ? 1 : static_cast<double>(tuned.values.size());
  }
  if (combinations > kMaxCandidates) {
    throw InputError(cell.where,
                     fmt::format("an encoding's lists may give at most {} combinations to tune",
                                 kMaxCandidates));
  }
}

/// On the low side of Adam's best rate. Above it, runs scatter ten times as much, and a lucky one
/// would hold the search there.
double first_guess(const RunSpec& spec) {
  if (spec.resolved.at("train").at("optimizer").scalar() == "nesterov") {
    return analysis::grid_rate(0.25);
  }
  return analysis::grid_rate(0.02 /
                             std::sqrt(spec.train.mup ? spec.train.mup->width : spec.model.width));
}

/// True if `cell` can reuse `tuner`'s choice: what `cell` tunes has the same search space there.
bool can_reuse(const SweepCell& tuner, const SweepCell& cell) {
  const analysis::Search ours = cell.space.search();
  const analysis::Search theirs = tuner.space.search();
  const bool same_rates = tuner.space.tunes_learning_rate() && ours.automatic == theirs.automatic &&
                          (ours.automatic || ours.rates == theirs.rates);
  return (same_rates || !cell.space.tunes_learning_rate()) &&
         (ours.candidates == 1 || cell.space.candidates() == tuner.space.candidates());
}

bool tunes_anything(const Sweep& sweep) {
  return !std::ranges::all_of(sweep.cells, &SearchSpace::empty, &SweepCell::space);
}

/// A file's `tune_at`, less what it loses where --set replaces an axis or fixes the rate.
Config still_in_force(Config tune_at, const Sweep& sweep) {
  const auto is_set = [&](const std::string& start) {
    return std::ranges::any_of(sweep.source.assignments,
                               [&](const std::string& text) { return text.starts_with(start); });
  };
  if (!tune_at.is_map() || is_set("tune_at")) {
    return tune_at;
  }
  if (is_set("train.lr") && !tunes_anything(sweep)) {
    return {};
  }
  for (const Axis axis : kAxes) {
    const std::string name = axis_name(axis);
    const bool replaced =
        axis == Axis::budget ? is_set("train.steps") || is_set("train.tokens") : is_set(name + "s");
    const Config* level = tune_at.find(name);
    if (replaced && level != nullptr &&
        spelling_among(level->as_text(name), sweep.names.levels[axis]).empty()) {
      tune_at.erase(name);
    }
  }
  return tune_at;
}

}  // namespace

std::vector<Config> alternatives(const Config& train, const std::string& key) {
  const Config* given = train.find(key);
  return given == nullptr ? std::vector<Config>() : distinct_numbers(*given, "train." + key);
}

void read_seeds(const Config& given, SweepCell& cell) {
  if (given.is_map()) {
    Options options(given, "seeds");
    const auto fewest = options.integer("min", 3, Range::between(2, 1000), "");
    const auto most = options.integer("max", std::max<std::int64_t>(16, fewest),
                                      Range::between(static_cast<double>(fewest), 1000), "");
    options.finish();
    cell.seeds.resize(most);
    std::iota(cell.seeds.begin(), cell.seeds.end(), 1);
    if (fewest < most) {
      cell.interims = analysis::interims_between(static_cast<int>(fewest), static_cast<int>(most));
    }
    return;
  }
  std::set<std::int64_t> seen;
  for (const Config& seed : filled_list(given, "seeds")) {
    reject_repeat(seen, seed.as_integer("a seed"), seed, "seeds");
  }
  cell.seeds = Options(Config::map({{"seeds", given}}), "")
                   .integers("seeds", Range::between(0, kMaxSeed), "");
}

Config with_overrides(Config settings, const Overrides& overrides) {
  for (const auto& [key, value] : overrides) {
    settings = replaced(std::move(settings), split(key, '.'), Config::number(value));
  }
  return settings;
}

void read_search(Config settings, const std::function<RunSpec(const Config&)>& check,
                 SweepCell& cell) {
  SearchSpace& space = cell.space;
  Config train = settings.at("train");
  const Config* lr = train.find("lr");
  const bool automatic = lr != nullptr && lowercase(lr->scalar()) == "auto";
  if (automatic) {
    train.erase("lr");
    settings.set("train", train);
  } else if (lr != nullptr) {
    take_list(*lr, kLearningRateKey, kLearningRateKey, settings, space);
  }
  take_lists(Config(settings.at("encoding")), "", settings, space);
  check_combinations(cell);
  cell.settings = settings;
  cell.spec = check(settings);
  if (automatic) {
    space.keys.insert(space.keys.begin(), {kLearningRateKey, {first_guess(cell.spec)}, true});
  } else if (space.tunes_learning_rate()) {
    for (const double rate : space.keys[0].values) {
      check(with_overrides(settings, {{kLearningRateKey, rate}}));
    }
  } else {
    cell.lr = cell.spec.train.lr;
  }
  const std::vector<Overrides> candidates = space.candidates();
  for (const Overrides& candidate : std::span(candidates).subspan(1)) {
    if (check(with_overrides(settings, candidate)).evaluation_identity.canonical() !=
        cell.spec.evaluation_identity.canonical()) {
      throw InputError(cell.where,
                       "this encoding lists values of an option that acts only in evaluation, so "
                       "training cannot tune it; try each with `posweep eval --set`");
    }
  }
}

void choose_tuning_cells(const Config& given, Sweep& sweep) {
  const Config tune_at = still_in_force(given, sweep);
  Options options(tune_at, "tune_at");
  ByAxis<std::string> wanted;
  for (const Axis axis : kAxes) {
    wanted[axis] = read_name(options, axis_name(axis), sweep.names.levels[axis], "");
  }
  options.finish();
  std::vector<SweepCell>& cells = sweep.cells;
  std::map<std::pair<ByAxis<std::string>, std::string>, std::size_t> by_name;
  std::map<std::size_t, std::size_t> longer;
  for (std::size_t index = 0; index < cells.size(); ++index) {
    by_name[{cells[index].name.levels, cells[index].name.encoding}] = index;
    if (const auto shorter = cells[index].shorter) {
      longer[*shorter] = index;
    }
  }
  const auto moved_along = [&](const SweepCell& cell, Axis axis) -> std::optional<std::size_t> {
    ByAxis<std::string> levels = cell.name.levels;
    levels[axis] = wanted[axis];
    const auto found = by_name.find({levels, cell.name.encoding});
    const bool serves = !wanted[axis].empty() && found != by_name.end() &&
                        !cells[found->second].parent && can_reuse(cells[found->second], cell);
    return serves ? std::optional(found->second) : std::nullopt;
  };
  for (std::size_t index = 0; index < cells.size(); ++index) {
    SweepCell& cell = cells[index];
    if (cell.space.empty()) {
      continue;
    }
    if (cell.parent) {
      if (!can_reuse(cells[*cell.parent], cell)) {
        throw InputError(cell.where,
                         "a run that continues another is not tuned itself; give it one train.lr "
                         "and one value of each option, or its parent's lists, to take its choice");
      }
      cell.choice_from = cell.parent;
      continue;
    }
    // Each link is one step towards the levels of tune_at.
    for (const Axis axis : kAxes) {
      if (const auto moved = moved_along(cell, axis); moved != index && !cell.choice_from) {
        cell.choice_from = moved;
      }
    }
    // One trunk needs one learning rate: by default, its longest budget's.
    if (!cell.choice_from && longer.contains(index) && !moved_along(cell, Axis::budget)) {
      cell.choice_from = longer.at(index);
      cell.keeps_choice = true;
    }
  }
  if (!tune_at.is_null() && !tunes_anything(sweep)) {
    throw InputError(tune_at.where(), "tune_at has nothing to tune; set train.lr: auto");
  }
}

std::vector<std::int64_t> tuning_seeds_of(const Sweep& sweep) {
  constexpr std::int64_t kApart = 1'000'000;
  std::vector seeds = {sweep.tuning_seed};
  for (std::int64_t seed = (seeds[0] % kApart) + kApart; seeds.size() < analysis::kMaxTuningSeeds;
       seed += kApart) {
    const auto has_it = [&](const SweepCell& cell) {
      return std::ranges::count(cell.seeds, seed) > 0;
    };
    if (seed != seeds[0] && std::ranges::none_of(sweep.cells, has_it)) {
      seeds.push_back(seed);
    }
  }
  return seeds;
}

}  // namespace posweep
