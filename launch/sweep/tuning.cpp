#include "launch/sweep/tuning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/statistics/looks.h"
#include "encodings/read.h"
#include "launch/sweep/axes.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::size_t kMostVariants = 64;

template <typename Value>
void refuse_repeat(std::set<Value>& seen, Value value, const Config& item, std::string_view list) {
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
    refuse_repeat(seen, value.as_number(name), value, name);
  }
  return values;
}

/// Expands an encoding's entry into one for each combination of the values that it lists.
class VariantReader {
 public:
  /// `path` names the value, as in parts.0.base.
  std::vector<EncodingVariant> expand(const Config& value, const std::string& path) {
    std::vector<EncodingVariant> all = {{"", value}};
    for (std::size_t i = 0; i < value.items().size(); ++i) {
      cross(all, expand(value.items()[i], fmt::format("{}{}.", path, i)),
            [&](Config& list, const Config& item) {
              std::vector<Config> items = list.items();
              items[i] = item;
              list = Config::list(items).located(list.where());
            });
    }
    for (const auto& [key, inner] : value.entries()) {
      cross(all,
            is_tuned(value, key) ? listed(inner, path + key)
                                 : expand(inner, fmt::format("{}{}.", path, key)),
            [&](Config& map, const Config& chosen) { map.set(key, chosen); });
    }
    return all;
  }

  /// "base: 3 values", for each list that expand() met.
  const std::vector<std::string>& lists() const { return lists_; }

 private:
  /// Whether it is a list where the type takes one number. A type stops asking at its first fault,
  /// so each such list before this one must first give way to a number.
  bool is_tuned(Config entry, const std::string& key) const {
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

  std::vector<EncodingVariant> listed(const Config& values, const std::string& name) {
    std::vector<EncodingVariant> each;
    for (const Config& value : distinct_numbers(values, name)) {
      each.push_back(
          {values.items().size() > 1 ? fmt::format("{}={}", name, value.as_number(name)) : "",
           value});
    }
    if (each.size() > 1) {
      lists_.push_back(fmt::format("{}: {} values", name, each.size()));
    }
    return each;
  }

  template <typename Put>
  static void cross(std::vector<EncodingVariant>& all, const std::vector<EncodingVariant>& choices,
                    const Put& put) {
    if (all.size() * choices.size() > kMostVariants) {
      throw InputError(all[0].encoding.where(),
                       fmt::format("an encoding's lists may give at most {} combinations to tune",
                                   kMostVariants));
    }
    for (const EncodingVariant& outer : std::exchange(all, {})) {
      for (const auto& [options, value] : choices) {
        EncodingVariant& made = all.emplace_back(outer);
        made.options += (made.options.empty() || options.empty() ? "" : " ") + options;
        put(made.encoding, value);
      }
    }
  }

  std::vector<std::string> lists_;
};

/// On the low side of Adam's best rate. Above it, runs scatter ten times as much, and a lucky one
/// would hold the search there.
double first_guess(const RunSpec& spec) {
  if (spec.resolved.at("train").at("optimizer").scalar() == "nesterov") {
    return analysis::grid_rate(0.25);
  }
  return analysis::grid_rate(0.02 /
                             std::sqrt(spec.train.mup ? spec.train.mup->width : spec.model.width));
}

/// Whether what `tuner` chooses settles all that `cell` leaves open.
bool can_carry(const SweepCell& tuner, const SweepCell& cell) {
  const analysis::Search& ours = cell.rule.search;
  const analysis::Search& theirs = tuner.rule.search;
  const bool same_rates =
      ours.automatic == theirs.automatic && (ours.automatic || ours.rates == theirs.rates);
  return (same_rates || !cell.rule.tunes_rate()) &&
         (ours.variants == 1 ||
          std::ranges::equal(cell.variants, tuner.variants, {}, &EncodingVariant::options,
                             &EncodingVariant::options));
}

bool tunes_anything(const Sweep& sweep) {
  return std::ranges::any_of(sweep.cells,
                             [](const SweepCell& cell) { return cell.rule.search.is_needed(); });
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
      cell.rule.looks = analysis::looks_between(static_cast<int>(fewest), static_cast<int>(most));
    }
    return;
  }
  std::set<std::int64_t> seen;
  for (const Config& seed : filled_list(given, "seeds")) {
    refuse_repeat(seen, seed.as_integer("a seed"), seed, "seeds");
  }
  cell.seeds = Options(Config::map({{"seeds", given}}), "")
                   .integers("seeds", Range::between(0, kMaxSeed), "");
}

void read_search(Config settings, const std::function<RunSpec(const Config&)>& check,
                 SweepCell& cell) {
  analysis::Search& search = cell.rule.search;
  Config train = settings.at("train");
  search.automatic = train.find("lr") != nullptr && lowercase(train.at("lr").scalar()) == "auto";
  if (search.automatic) {
    train.erase("lr");
  }
  const std::vector<Config> rates = alternatives(train, "lr");
  VariantReader reader;
  cell.variants = reader.expand(settings.at("encoding"), "");
  search.variants = cell.variants.size();
  const auto spec_at = [&](std::size_t rate, const Config& encoding) {
    if (!rates.empty()) {
      train.set("lr", rates[rate]);
    }
    settings.set("train", train);
    settings.set("encoding", encoding);
    return check(settings);
  };
  cell.spec = spec_at(0, cell.variants[0].encoding);
  search.rates = {search.automatic ? first_guess(cell.spec) : cell.spec.train.lr};
  for (std::size_t rate = 1; rate < rates.size(); ++rate) {
    search.rates.push_back(spec_at(rate, cell.spec.encoding).train.lr);
  }
  for (std::size_t i = 1; i < cell.variants.size(); ++i) {
    const RunSpec spec = spec_at(0, cell.variants[i].encoding);
    if (spec.evaluation_identity.canonical() != cell.spec.evaluation_identity.canonical()) {
      throw InputError(cell.where,
                       "this encoding lists values of an option that acts only in evaluation, so "
                       "training cannot tune it; try each with `posweep eval --set`");
    }
    cell.variants[i].encoding = spec.encoding;
  }
  cell.variants[0].encoding = cell.spec.encoding;
  std::vector<std::string> spaces = reader.lists();
  if (cell.rule.tunes_rate()) {
    spaces.insert(spaces.begin(),
                  search.automatic ? "lr: auto" : fmt::format("lr: {} values", rates.size()));
  }
  cell.rule.search_space = join(spaces, "; ");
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
    if (const auto shorter = cells[index].rule.shorter_cell) {
      longer[*shorter] = index;
    }
  }
  const auto moved_along = [&](const SweepCell& cell, Axis axis) -> std::optional<std::size_t> {
    ByAxis<std::string> levels = cell.name.levels;
    levels[axis] = wanted[axis];
    const auto found = by_name.find({levels, cell.name.encoding});
    const bool serves = !wanted[axis].empty() && found != by_name.end() &&
                        !cells[found->second].rule.parent_cell &&
                        can_carry(cells[found->second], cell);
    return serves ? std::optional(found->second) : std::nullopt;
  };
  // A step towards those levels. One trunk needs one rate: by default, its longest budget's.
  const auto next_to = [&](std::size_t index) -> std::optional<std::size_t> {
    for (const Axis axis : kAxes) {
      if (const auto moved = moved_along(cells[index], axis); moved && moved != index) {
        return moved;
      }
    }
    return longer.contains(index) && !moved_along(cells[index], Axis::budget)
               ? std::optional(longer.at(index))
               : std::nullopt;
  };
  for (std::size_t index = 0; index < cells.size(); ++index) {
    SweepCell& cell = cells[index];
    if (!cell.rule.search.is_needed()) {
      continue;
    }
    if (const auto parent = cell.rule.parent_cell) {
      if (!can_carry(cells[*parent], cell)) {
        throw InputError(cell.where,
                         "a run that continues another is not tuned itself; give it one train.lr "
                         "and one value of each option, or its parent's lists, to take its choice");
      }
      cell.rule.tuning_cell = cells[*parent].rule.tuning_cell;
      continue;
    }
    std::size_t tuner = index;
    while (const auto next = next_to(tuner)) {
      tuner = *next;
    }
    cell.rule.tuning_cell = tuner;
  }
  if (!tune_at.is_null() && !tunes_anything(sweep)) {
    throw InputError(tune_at.where(), "tune_at has nothing to tune; set train.lr: auto");
  }
}

std::vector<std::int64_t> tuning_seeds_of(const Sweep& sweep) {
  constexpr std::int64_t kApart = 1'000'000;
  std::vector seeds = {sweep.tuning_seed};
  for (std::int64_t seed = (seeds[0] % kApart) + kApart; seeds.size() < analysis::kMostTuningSeeds;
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
