#include "launch/sweep/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "launch/sweep/axes.h"
#include "launch/sweep/exclusions.h"
#include "launch/sweep/overrides.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace {

constexpr double kMaxSeed = 1e15;
constexpr const char* kDefaultSeeds = "[1, 2, 3]";

std::string budget_name(const TrainOptions& train) {
  if (train.budget_unit == BudgetUnit::steps) {
    return fmt::format("{:.0f} steps", train.budget);
  }
  const std::string brief = fmt::format("{:g}", train.budget);
  return fmt::format("{} {}",
                     parse_number(brief) == train.budget ? brief : exact_text(train.budget),
                     train.budget_unit == BudgetUnit::tokens ? "tokens" : "tokens/param");
}

template <typename Value>
void refuse_repeat(std::set<Value>& seen, Value value, const Config& item, std::string_view list) {
  if (!seen.insert(value).second) {
    throw InputError(item.where(), fmt::format("{} has {} twice, which would count one run as two; "
                                               "remove one",
                                               list, item.scalar()));
  }
}

std::vector<std::int64_t> read_seeds(const Config& given) {
  std::set<std::int64_t> seen;
  for (const Config& seed : filled_list(given, "seeds")) {
    refuse_repeat(seen, seed.as_integer("a seed"), seed, "seeds");
  }
  return Options(Config::map({{"seeds", given}}), "")
      .integers("seeds", Range::between(0, kMaxSeed), "");
}

/// The values of a key of `train` that may be a list; none where it is absent.
std::vector<Config> alternatives(const Config& train, const std::string& key) {
  const Config* given = train.find(key);
  if (given == nullptr) {
    return {};
  }
  std::set<double> seen;
  const std::string name = "train." + key;
  std::vector<Config> values = filled_list(*given, name);
  for (const Config& value : values) {
    refuse_repeat(seen, value.as_number(name), value, name);
  }
  return values;
}

/// `train` once for each of its budgets.
std::vector<Config> by_budget(const Config& train) {
  for (const char* key : kBudgetKeys) {
    std::vector<Config> sections;
    for (const Config& budget : alternatives(train, key)) {
      sections.push_back(train.merged_with(Config::map({{key, budget}})));
    }
    if (!sections.empty()) {
      return sections;
    }
  }
  return {train};
}

/// Lets runs of different lengths be compared at one window that all of them were trained for.
void add_common_window(Config& settings, std::int64_t shortest) {
  Config eval = settings.at("eval");
  const Config* given = eval.find("lengths");
  std::vector<Config> lengths = given == nullptr ? std::vector<Config>() : given->as_list();
  if (std::ranges::none_of(lengths, [&](const Config& length) {
        return length.as_integer("eval.lengths") == shortest;
      })) {
    lengths.push_back(Config::integer(shortest));
  }
  eval.set("lengths", Config::list(lengths));
  settings.set("eval", eval);
}

void add_name(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) {
    names.push_back(name);
  }
}

class SweepReader {
 public:
  SweepReader(const SweepSource& source, const EncodingTable& encodings)
      : encodings_(encodings), file_(source.file), sweep_{.source = source} {}

  Sweep read() {
    if (!file_.is_map()) {
      throw InputError(file_.where(),
                       "a sweep file is a map with at least the keys datasets and encodings, each "
                       "on a line of its own, as in 'encodings: [rope, alibi]'");
    }
    forced_ = apply_assignments(sweep_.source.assignments, file_);
    Options options(file_, "");
    read_top_level(options);
    read_cells();
    choose_tuning_seed(options);
    const Config* report = file_.find("report");
    sweep_.report = read_report_options(report == nullptr ? Config() : *report, sweep_.names);
    return std::move(sweep_);
  }

 private:
  void read_top_level(Options& options) {
    for (const OptionInfo& key : top_level_keys()) {
      options.take(key.key, "");
    }
    for (const char* section : kSections) {
      options.take(section, "");
    }
    refuse_misplaced_keys();
    options.finish();
    sweep_.name = options.text("name", sweep_.source.default_name, "");
    if (trim(sweep_.name).empty()) {
      options.refuse("name", "is empty; give the sweep a name or remove the key");
    }
    Config rest = file_;
    top_ = extract_overrides(rest);
  }

  void refuse_misplaced_keys() const {
    for (const auto& [section, keys] : run_option_help()) {
      for (const OptionInfo& option : keys) {
        if (const Config* value = file_.find(option.key)) {
          throw InputError(value->where(),
                           fmt::format("unknown key {}; did you mean {}.{}? Indent it under '{}:'",
                                       quote(option.key), section, option.key, section));
        }
      }
    }
  }

  void read_cells() {
    const Grid grid = read_grid(file_, {overlay(top_, forced_), sweep_.source.base, &encodings_});
    double points = 1;
    for (std::size_t i = 0; i < grid.size(); ++i) {
      points *= static_cast<double>(grid[i].size());
      const auto axis = axis_readers()[i].axis;
      for (const AxisEntry& entry : grid[i]) {
        (axis ? sweep_.names.levels[*axis] : sweep_.names.encodings).push_back(entry.name);
        if (entry.source) {
          sweep_.datasets.push_back(entry.source);
        }
        if (const Config* length = entry.settings.find("seq_len")) {
          shortest_ = std::min(shortest_, length->as_integer(""));
          sweep_.longest_length = std::max(sweep_.longest_length, length->as_integer(""));
        }
      }
    }
    check_count(points);
    // Rivals are neighbours: at each place, every encoding's first budget comes before any second.
    std::multimap<std::pair<GridPoint, int>, SweepCell> in_order;
    for (const GridPoint& point : points_not_excluded(file_.find("exclude"), grid)) {
      for (int budget = 0; SweepCell& cell : cells_at(point)) {
        in_order.emplace(std::pair(GridPoint(point.begin(), point.end() - 1), budget++),
                         std::move(cell));
      }
    }
    for (auto& [place, cell] : in_order) {
      add_name(sweep_.names.levels[Axis::budget], cell.name.levels[Axis::budget]);
      sweep_.cells.push_back(std::move(cell));
    }
  }

  void check_count(double runs) const {
    if (runs > kMaxRuns) {
      throw InputError(file_.where(),
                       fmt::format("a sweep may have at most {} runs, but this one has {:.0f} or "
                                   "more; shorten an axis, or split the file",
                                   kMaxRuns, runs));
    }
  }

  Config settings_at(const GridPoint& point) const {
    static const Config default_seeds = parse_yaml(kDefaultSeeds, "");
    Config settings = Config::map({{"seeds", default_seeds}});
    for (const char* section : kSections) {
      settings.set(section, Config::map().located(file_.where()));
    }
    for (const AxisEntry* entry : point) {
      settings = overlay(settings, entry->preset);
    }
    settings = overlay(settings, top_);
    for (std::size_t i = 0; i < point.size(); ++i) {
      for (std::size_t earlier = 0; earlier < i; ++earlier) {
        refuse_conflicts(point[earlier]->overrides, point[i]->overrides, forced_);
      }
      settings = overlay(settings, point[i]->overrides).merged_with(point[i]->settings);
    }
    settings = overlay(settings, forced_);
    if (const Config* device = file_.find("device")) {
      settings.set("device", *device);
    }
    if (settings.at("seq_len").as_integer("") > shortest_ && shortest_ > 0) {
      add_common_window(settings, shortest_);
    }
    return settings;
  }

  std::vector<SweepCell> cells_at(const GridPoint& point) {
    Config settings = settings_at(point);
    const auto seeds = read_seeds(settings.at("seeds"));
    settings.erase("seeds");
    settings.set("seed", Config::integer(seeds.front()));
    const Config train = settings.at("train");
    const std::vector<Config> rates = alternatives(train, "lr");
    const std::vector<Config> budgets = by_budget(train);
    const std::size_t per_cell =
        rates.size() > 1 ? rates.size() * (seeds.size() + 1) : seeds.size();
    runs_ += static_cast<double>(budgets.size() * per_cell);
    check_count(runs_);
    bytes_ += static_cast<double>(budgets.size() * per_cell * settings.canonical().size());
    if (bytes_ > kMaxSettingsBytes) {
      throw InputError(file_.where(),
                       "the settings of all runs together may take at most 100 MB; shorten the "
                       "longest text or list, such as eval.sample_prompt");
    }

    SweepCell named{.where = point.back()->where, .seeds = seeds};
    for (std::size_t i = 0; i < point.size(); ++i) {
      const auto axis = axis_readers()[i].axis;
      (axis ? named.name.levels[*axis] : named.name.encoding) = point[i]->name;
    }
    named.dataset = static_cast<std::size_t>(std::ranges::find(sweep_.datasets, point[0]->source) -
                                             sweep_.datasets.begin());
    std::vector<SweepCell> cells;
    for (Config section : budgets) {
      SweepCell cell = named;
      for (std::size_t i = 0; i < std::max<std::size_t>(rates.size(), 1); ++i) {
        if (!rates.empty()) {
          section.set("lr", rates[i]);
        }
        settings.set("train", section);
        RunSpec spec = checked(settings, cell.name);
        cell.rates.push_back(spec.train.lr);
        if (i == 0) {
          cell.spec = std::move(spec);
        }
      }
      cell.name.levels[Axis::budget] = budget_name(cell.spec.train);
      cells.push_back(std::move(cell));
    }
    return cells;
  }

  RunSpec checked(const Config& settings, const CellName& name) {
    try {
      RunSpec spec = read_run_spec(settings, encodings_);
      one_was_good_ = true;
      return spec;
    } catch (const InputError& error) {
      if (!one_was_good_) {
        throw;
      }
      throw InputError(fmt::format("{} (for {})", error.what(), describe_cell(name)));
    }
  }

  void choose_tuning_seed(Options& options) {
    std::set<std::int64_t> used;
    for (const SweepCell& cell : sweep_.cells) {
      used.insert(cell.seeds.begin(), cell.seeds.end());
    }
    std::int64_t unused = 0;
    while (used.contains(unused)) {
      ++unused;
    }
    sweep_.tuning_seed_given = options.has("tuning_seed");
    sweep_.tuning_seed = options.integer("tuning_seed", unused, Range::between(0, kMaxSeed), "");
    if (used.contains(sweep_.tuning_seed)) {
      options.refuse("tuning_seed", fmt::format("is among the seeds, but a run that chose its rate "
                                                "must enter no verdict; try {}",
                                                unused));
    }
  }

  const EncodingTable& encodings_;
  Config file_;
  Sweep sweep_;
  Config top_;
  Config forced_;
  std::int64_t shortest_ = std::numeric_limits<std::int64_t>::max();
  double runs_ = 0;
  double bytes_ = 0;
  bool one_was_good_ = false;  // then a fault lies in a combination, which its message names
};

}  // namespace

SweepSource load_sweep_source(const std::filesystem::path& file,
                              const std::vector<std::string>& assignments) {
  return {.file = load_yaml(file),
          .base = std::filesystem::absolute(file).parent_path(),
          .default_name = file.stem().string(),
          .assignments = assignments};
}

Sweep read_sweep(const SweepSource& source, const EncodingTable& encodings) {
  return SweepReader(source, encodings).read();
}

std::vector<OptionInfo> top_level_keys() {
  std::vector<OptionInfo> keys = {{"name"}};
  for (const AxisReader& reader : axis_readers()) {
    keys.push_back(
        {reader.key(), parse_yaml(reader.fallback == nullptr ? "" : reader.fallback, "").scalar()});
  }
  keys.insert(
      keys.end(),
      {{"seeds", kDefaultSeeds}, {"tuning_seed"}, {"device", "auto"}, {"report"}, {"exclude"}});
  return keys;
}

}  // namespace posweep
