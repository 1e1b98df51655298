#include "launch/sweep/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/statistics/interims.h"
#include "launch/sweep/axes.h"
#include "launch/sweep/tuned_keys.h"
#include "support/text.h"

namespace posweep {
namespace {

/// True if `cell` can reuse `tuner`'s choice: what `cell` tunes has the same search space there.
bool can_reuse(const SweepCell& tuner, const SweepCell& cell) {
  return std::ranges::all_of(cell.space.keys, [&](const TunedKey& ours) {
    const auto theirs = std::ranges::find(tuner.space.keys, ours.key, &TunedKey::key);
    return theirs != tuner.space.keys.end() && ours.automatic == theirs->automatic &&
           (ours.automatic || ours.values == theirs->values);
  });
}

std::int64_t weights_of(const SweepCell& cell) {
  return cell.spec.model.layers * cell.spec.model.width * cell.spec.model.width;
}

/// Links each cell that has the default rate to the next smaller size that can tune for it. A
/// budget may follow the size, so the same budget is only preferred, and after it the last.
///
/// Even under muP, the best rate drifts as a small model grows, so each size adjusts the rate that
/// it gets. The largest of three or more, where that would cost most, takes it as it is.
void carry_default_rates(Sweep& sweep) {
  std::vector<SweepCell>& cells = sweep.cells;
  std::map<CellName, std::vector<std::size_t>> ladders;
  for (std::size_t index = 0; index < cells.size(); ++index) {
    CellName name = cells[index].name;
    name.levels[Axis::size] = name.levels[Axis::budget] = "";
    if (cells[index].has_default_rate && cells[index].spec.train.mup && !cells[index].parent) {
      ladders[name].push_back(index);
    }
  }
  const std::string largest =
      std::ranges::max_element(cells, {}, weights_of)->name.levels[Axis::size];
  for (const auto& [name, ladder] : ladders) {
    for (const std::size_t index : ladder) {
      SweepCell& cell = cells[index];
      const auto serves = [&](const SweepCell& other) {
        return weights_of(other) < weights_of(cell) && can_reuse(other, cell);
      };
      const std::size_t smaller = std::ranges::max(ladder, {}, [&](std::size_t other) {
        return std::tuple(serves(cells[other]), weights_of(cells[other]),
                          cells[other].name.levels[Axis::budget] == cell.name.levels[Axis::budget],
                          cells[other].spec.train.budget);
      });
      if (cell.choice_from || !serves(cells[smaller])) {
        continue;
      }
      cell.keeps_choice =
          sweep.names.levels[Axis::size].size() > 2 && cell.name.levels[Axis::size] == largest;
      (cell.keeps_choice ? cell.choice_from : cell.starts_from) = smaller;
    }
  }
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
  for (const Config& seed : filled_list(given, "seeds")) {
    seed.as_integer("a seed");
  }
  distinct_numbers(given, "seeds");
  cell.seeds = Options(Config::map({{"seeds", given}}), "")
                   .integers("seeds", Range::between(0, kMaxSeed), "");
}

void allow_seeds_to_confirm(Sweep& sweep) {
  constexpr std::size_t kMaxSeeds = 16;
  for (SweepCell& cell : sweep.cells) {
    if (!cell.has_default_seeds || (cell.parent && sweep.cells[*cell.parent].interims.empty())) {
      continue;
    }
    cell.interims = {static_cast<int>(cell.seeds.size()), 8, 12, kMaxSeeds};
    cell.seeds_only_confirm = true;
    for (std::int64_t seed = cell.seeds.back() + 1; cell.seeds.size() < kMaxSeeds; ++seed) {
      if (seed != sweep.tuning_seed) {
        cell.seeds.push_back(seed);
      }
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
  if (wanted[Axis::size].empty()) {
    carry_default_rates(sweep);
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
