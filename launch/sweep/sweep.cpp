#include "launch/sweep/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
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
constexpr std::int64_t kDefaultLength = 256;
constexpr const char* kDefaultSeeds = "[1, 2, 3]";

/// One entry of each axis.
struct GridPoint {
  const AxisEntry& dataset;
  const AxisEntry& length;
  const AxisEntry& size;
  const AxisEntry& encoding;
};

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
    read_grid();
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

  Config axis_or(const char* key, const Config& fallback) const {
    return file_.find(key) == nullptr ? fallback.located(file_.where()) : file_.at(key);
  }

  void read_grid() {
    const auto encodings = read_encodings(file_.at("encodings"), encodings_);
    const auto lengths = read_lengths(axis_or("seq_lens", Config::integer(kDefaultLength)));
    const auto sizes = read_sizes(axis_or("sizes", Config::map()), overlay(top_, forced_));
    const auto datasets = read_datasets(file_.at("datasets"), sweep_.source.base);
    check_count(static_cast<double>(datasets.size() * lengths.size()) *
                static_cast<double>(sizes.size() * encodings.size()));
    const Exclusions excluded(file_.find("exclude"), {&datasets, &lengths, &sizes, &encodings});
    for (const AxisEntry& length : lengths) {
      shortest_ = std::min(shortest_, length.value.as_integer(""));
      sweep_.longest_length = std::max(sweep_.longest_length, length.value.as_integer(""));
    }
    for (const AxisEntry& dataset : datasets) {
      sweep_.datasets.push_back(dataset.source);
      for (const AxisEntry& length : lengths) {
        for (const AxisEntry& size : sizes) {
          add_cells(dataset, length, size, encodings, excluded);
        }
      }
    }
    const auto names_of = [](const std::vector<AxisEntry>& entries) {
      std::vector<std::string> names;
      std::ranges::transform(entries, std::back_inserter(names), &AxisEntry::name);
      return names;
    };
    sweep_.names.levels[Axis::dataset] = names_of(datasets);
    sweep_.names.levels[Axis::seq_len] = names_of(lengths);
    sweep_.names.levels[Axis::size] = names_of(sizes);
    sweep_.names.encodings = names_of(encodings);
  }

  void check_count(double runs) const {
    if (runs > kMaxRuns) {
      throw InputError(file_.where(),
                       fmt::format("a sweep may have at most {} runs, but this one has {:.0f} or "
                                   "more; shorten an axis, or split the file",
                                   kMaxRuns, runs));
    }
  }

  void add_cells(const AxisEntry& dataset, const AxisEntry& length, const AxisEntry& size,
                 const std::vector<AxisEntry>& encodings, const Exclusions& excluded) {
    std::multimap<std::size_t, SweepCell> by_place_of_budget;
    for (const AxisEntry& encoding : encodings) {
      if (excluded.contains({&dataset, &length, &size, &encoding})) {
        continue;
      }
      std::size_t place = 0;
      for (SweepCell& cell : cells_at({dataset, length, size, encoding})) {
        by_place_of_budget.emplace(place++, std::move(cell));
      }
    }
    for (auto& [place, cell] : by_place_of_budget) {
      add_name(sweep_.names.levels[Axis::budget], cell.budget);
      sweep_.cells.push_back(std::move(cell));
    }
  }

  Config settings_at(const GridPoint& point) const {
    const std::array entries = {&point.dataset, &point.length, &point.size, &point.encoding};
    static const Config default_seeds = parse_yaml(kDefaultSeeds, "");
    Config settings = Config::map({{"seeds", default_seeds}});
    for (const char* section : kSections) {
      settings.set(section, Config::map().located(file_.where()));
    }
    settings = overlay(overlay(settings, point.size.preset), top_);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      for (std::size_t earlier = 0; earlier < i; ++earlier) {
        refuse_conflicts(entries[earlier]->overrides, entries[i]->overrides, forced_);
      }
      settings = overlay(settings, entries[i]->overrides);
    }
    settings = overlay(settings, forced_);
    settings.set("seq_len", point.length.value);
    settings.set("encoding", point.encoding.value);
    if (const Config* device = file_.find("device")) {
      settings.set("device", *device);
    }
    if (point.length.value.as_integer("") > shortest_ && shortest_ > 0) {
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

    std::vector<SweepCell> cells;
    for (Config section : budgets) {
      SweepCell cell{.dataset = sweep_.datasets.size() - 1,
                     .size = point.size.name,
                     .encoding = point.encoding.name,
                     .where = point.encoding.where,
                     .seeds = seeds};
      for (std::size_t i = 0; i < std::max<std::size_t>(rates.size(), 1); ++i) {
        if (!rates.empty()) {
          section.set("lr", rates[i]);
        }
        settings.set("train", section);
        RunSpec spec = checked(settings, point);
        cell.rates.push_back(spec.train.lr);
        if (i == 0) {
          cell.spec = std::move(spec);
        }
      }
      cell.budget = budget_name(cell.spec.train);
      cells.push_back(std::move(cell));
    }
    return cells;
  }

  RunSpec checked(const Config& settings, const GridPoint& point) {
    try {
      RunSpec spec = read_run_spec(settings, encodings_);
      one_was_good_ = true;
      return spec;
    } catch (const InputError& error) {
      if (!one_was_good_) {
        throw;
      }
      throw InputError(fmt::format("{} (with size {}, length {} and encoding {})", error.what(),
                                   quote(point.size.name), point.length.name,
                                   quote(point.encoding.name)));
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
  return {{"name"},        {"datasets"},       {"seq_lens", std::to_string(kDefaultLength)},
          {"sizes"},       {"encodings"},      {"seeds", kDefaultSeeds},
          {"tuning_seed"}, {"device", "auto"}, {"report"},
          {"exclude"}};
}

RunSpec spec_of(const SweepCell& cell, std::int64_t seed, double lr,
                const EncodingTable& encodings) {
  return read_run_spec(
      cell.spec.resolved.merged_with(Config::map(
          {{"seed", Config::integer(seed)}, {"train", Config::map({{"lr", Config::number(lr)}})}})),
      encodings);
}

}  // namespace posweep
