#include "launch/sweep/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "analysis/tables/columns.h"
#include "launch/sweep/axes.h"
#include "launch/sweep/defaults.h"
#include "launch/sweep/exclusions.h"
#include "launch/sweep/overrides.h"
#include "launch/sweep/sharing.h"
#include "launch/sweep/tuned_keys.h"
#include "launch/sweep/tuning.h"
#include "launch/sweep/variants.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/run/continuation.h"

namespace posweep {
namespace {

constexpr const char* kDefaultSeeds = "[1, 2, 3]";

std::string budget_name(const TrainOptions& train) {
  if (train.budget_unit == BudgetUnit::steps) {
    return fmt::format("{:.0f} steps", train.budget);
  }
  static constexpr std::array kUnits = {"steps", "tokens", "tokens/param", "FLOPs", "minutes"};
  const std::string brief = fmt::format("{:g}", train.budget);
  return fmt::format("{} {}",
                     parse_number(brief) == train.budget ? brief : exact_text(train.budget),
                     kUnits.at(static_cast<std::size_t>(train.budget_unit)));
}

/// `train` once for each of its budgets.
std::vector<Config> by_budget(const Config& train) {
  for (const char* key : kBudgetKeys) {
    Config rest = train;
    rest.erase(key);  // Or each section would begin with a copy of the whole list.
    std::vector<Config> sections;
    for (const Config& budget : alternatives(train, key)) {
      sections.push_back(rest.merged_with(Config::map({{key, budget}})));
    }
    if (!sections.empty()) {
      return sections;
    }
  }
  return {train};
}

void add_window(Config& settings, std::int64_t window) {
  Config eval = settings.at("eval");
  const Config* given = eval.find("lengths");
  std::vector<Config> lengths = given == nullptr ? std::vector<Config>() : given->as_list();
  if (std::ranges::none_of(lengths, [&](const Config& length) {
        return length.as_integer("eval.lengths") == window;
      })) {
    lengths.push_back(Config::integer(window));
  }
  eval.set("lengths", Config::list(lengths));
  settings.set("eval", eval);
}

void add_name(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) {
    names.push_back(name);
  }
}

/// The length that a scaling in a stage after this run starts from: the run's own, or where its
/// scaling starts.
std::int64_t original_length(const RunSpec& parent) {
  for (const EncodingPart& part : parts_of(parent.encoding)) {
    if (const Config* length = part.settings.find("original_length");
        length && !length->is_null()) {
      return length->as_integer("original_length");
    }
  }
  return parent.seq_len;
}

class SweepReader {
 public:
  explicit SweepReader(const SweepSource& source) : file_(source.file), sweep_{.source = source} {}

  Sweep read() {
    if (!file_.is_map()) {
      throw InputError(file_.where(),
                       "a sweep file is a map with at least the keys datasets and encodings, each "
                       "on a line of its own, as in 'encodings: [rope, alibi]'");
    }
    forced_ = apply_assignments(sweep_.source.assignments, file_);
    has_variants_ = file_.find("variants") != nullptr;
    file_ = with_variants_as_encodings(file_);
    if (const Config* encodings = file_.find("encodings")) {
      file_.set("encodings",
                with_python_sources(*encodings, sweep_.source.base, sweep_.source.python_files,
                                    sweep_.source.stored_in));
      require_trust(file_.at("encodings"));
    }
    Options options(file_, "");
    read_top_level(options);
    measure_ = read_measure(section("report"));
    if (options.choice("tune_for", {"loss", "report"}, "") == "report") {
      aim_ = measure_;
    }
    file_ = with_pretrained_tokenizer(file_, sweep_.source.base);
    read_cells();
    share_weights(sweep_);
    choose_tuning_seed(options);
    if (has_tuning_defaults(sweep_.source.defaults) && interims_.empty()) {
      allow_seeds_to_confirm(sweep_);
    }
    choose_tuning_cells(section("tune_at"), sweep_);
    sweep_.report = read_report_options(section("report"), sweep_.names);
    return std::move(sweep_);
  }

 private:
  Config section(const char* key) const {
    return file_.find(key) == nullptr ? Config() : file_.at(key);
  }

  void read_top_level(Options& options) {
    for (const OptionInfo& key : top_level_keys()) {
      options.take(key.key, "");
    }
    for (const char* section : kSections) {
      options.take(section, "");
    }
    reject_misplaced_keys();
    options.finish();
    sweep_.name = options.text("name", sweep_.source.default_name, "");
    if (trim(sweep_.name).empty()) {
      options.reject("name", "is empty; give the sweep a name or remove the key");
    }
    Config rest = file_;
    top_ = extract_overrides(rest);
  }

  void reject_misplaced_keys() const {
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
    const Grid grid =
        read_grid(file_, {overlay(top_, forced_), sweep_.source.base, sweep_.source.defaults});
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
    // Rivals are neighbours: at each grid point, every encoding's first budget comes before any
    // second.
    std::map<AxisEntries, std::vector<SweepCell>> by_point;
    std::map<std::tuple<AxisEntries, std::size_t, const AxisEntry*>, AxisEntries> in_order;
    for (const AxisEntries& point : points_not_excluded(file_.find("exclude"), grid)) {
      const auto parent = parent_of(point, grid);
      std::vector<SweepCell> cells =
          cells_at(point, parent ? by_point[*parent] : std::span<const SweepCell>());
      if (parent) {
        cells = as_children(std::move(cells), by_point[*parent]);
      }
      for (std::size_t budget = 0; budget < cells.size(); ++budget) {
        in_order[{AxisEntries(point.begin(), point.end() - 1), budget, point.back()}] = point;
      }
      by_point[point] = std::move(cells);
    }
    std::map<AxisEntries, std::vector<std::size_t>> numbers;  // by budget
    for (const auto& [key, point] : in_order) {
      const std::size_t budget = std::get<1>(key);
      numbers[point].push_back(sweep_.cells.size());
      SweepCell& cell = sweep_.cells.emplace_back(std::move(by_point[point][budget]));
      add_name(sweep_.names.levels[Axis::budget], cell.name.levels[Axis::budget]);
      if (const auto parent = parent_of(point, grid)) {
        cell.parent = numbers.at(*parent).at(budget);
      }
    }
    for (const auto& [point, cells] : numbers) {
      share_trunk(cells, sweep_);
    }
  }

  static std::optional<AxisEntries> parent_of(const AxisEntries& point, const Grid& grid) {
    AxisEntries parent = point;
    for (std::size_t i = 0; i < point.size(); ++i) {
      parent[i] = point[i]->continues ? &grid[i][*point[i]->continues] : point[i];
    }
    return parent == point ? std::nullopt : std::optional(parent);
  }

  /// A child for each of the parent's budgets, and under that budget's name, so that they are
  /// rivals.
  static std::vector<SweepCell> as_children(std::vector<SweepCell> cells,
                                            const std::vector<SweepCell>& parents) {
    const auto reject = [&](const char* problem) {
      throw InputError(cells[0].where,
                       fmt::format("{} continues a run {}", describe_cell(cells[0].name), problem));
    };
    if (parents.empty()) {
      reject("that exclude leaves out");
    }
    if (parents[0].spec.train.budget_unit >= BudgetUnit::flops) {
      reject(
          "whose budget is a cost, which both stages together would exceed; give steps or tokens");
    }
    if (cells.size() != 1 && cells.size() != parents.size()) {
      reject("with another number of budgets; give it one budget");
    }
    const auto has_seed = [&](std::int64_t seed) {
      return std::ranges::count(parents[0].seeds, seed) > 0;
    };
    if (!std::ranges::all_of(cells[0].seeds, has_seed) ||
        (!parents[0].interims.empty() && cells[0].interims.empty())) {
      reject("that may lack some of its seeds; give both the same");
    }
    cells.resize(parents.size(), SweepCell(cells[0]));
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i].name.levels[Axis::budget] = parents[i].name.levels[Axis::budget];
    }
    return cells;
  }

  void check_count(double runs) const {
    if (runs > kMaxRuns) {
      throw InputError(file_.where(),
                       fmt::format("a sweep may have at most {} runs, but this one has {:.0f} or "
                                   "more; shorten an axis, or split the file",
                                   kMaxRuns, runs));
    }
  }

  Config settings_at(const AxisEntries& point, const Config& recipe) const {
    Config settings = Config::map();
    for (const char* section : kSections) {
      const Config* defaults = sweep_.source.defaults.find(section);
      settings.set(section, relocated(defaults ? *defaults : Config::map(), file_.where()));
    }
    for (const AxisEntry* entry : point) {
      settings = overlay(settings, entry->preset);
    }
    settings = overlay(overlay(settings, recipe), top_);
    for (std::size_t i = 0; i < point.size(); ++i) {
      for (std::size_t earlier = 0; earlier < i; ++earlier) {
        reject_conflicts(point[earlier]->overrides, point[i]->overrides, forced_);
      }
      settings = overlay(settings, point[i]->overrides).merged_with(point[i]->settings);
    }
    settings = overlay(settings, forced_);
    if (const Config* device = file_.find("device")) {
      settings.set("device", *device);
    }
    // Runs of different lengths are compared at one window that all of them were trained for.
    const std::int64_t length = settings.at("seq_len").as_integer("");
    if (length > shortest_ && shortest_ > 0) {
      add_window(settings, shortest_);
    }
    if (measure_.eval_len > 0 && measure_.eval_len != length &&
        !analysis::is_by_problem_size(measure_.metric)) {
      add_window(settings, measure_.eval_len);
    }
    return settings;
  }

  /// The settings of a built-in recipe follow from the shape that all else gives the model.
  Config recipe_at(const AxisEntries& point, const Config& without) const {
    const auto entry = std::ranges::find_if_not(point, &std::string::empty, &AxisEntry::recipe);
    if (entry == point.end()) {
      return Config::map();
    }
    Config shape = Config::map();  // Its other keys may be lists to tune.
    for (const char* key : {"width", "heads"}) {
      if (const Config* value = without.at("model").find(key)) {
        shape.set(key, *value);
      }
    }
    Options options(shape, "model");
    const ModelOptions model = read_model_options(options);
    return relocated(
        find_recipe((*entry)->recipe, model.width, model.heads).value_or(Config::map()),
        (*entry)->where);
  }

  Config settings_at(const AxisEntries& point) const {
    return settings_at(point, recipe_at(point, settings_at(point, Config::map())));
  }

  /// A budget by parameters counts those of the size, whatever the rival changes in it.
  void add_budget_model(AxisEntries point, Config& settings) const {
    if (!has_tuning_defaults(sweep_.source.defaults) ||
        settings.at("train").find("tokens_per_param") == nullptr) {
      return;
    }
    const AxisEntry plain;
    point.back() = &plain;
    if (const Config model = settings_at(point).at("model");
        model.canonical() != settings.at("model").canonical()) {
      settings.set("budget_model", model);
    }
  }

  std::vector<SweepCell> cells_at(const AxisEntries& point, std::span<const SweepCell> parents) {
    static const Config default_seeds = parse_yaml(kDefaultSeeds, "");
    Config settings = settings_at(point);
    add_budget_model(point, settings);
    SweepCell named{.where = point.back()->where,
                    .has_default_seeds = settings.find("seeds") == nullptr};
    const Config seeds = named.has_default_seeds ? default_seeds : settings.at("seeds");
    for (const AxisEntry* entry : point) {
      named.pretrained = entry->pretrained ? entry->pretrained : named.pretrained;
    }
    std::int64_t parent_length = parents.empty() ? 0 : original_length(parents[0].spec);
    if (named.pretrained) {
      settings.set("encoding", named.pretrained->with_own_settings(settings.at("encoding")));
    }
    if (named.pretrained && parents.empty()) {
      settings.set("parent", named.pretrained->parent);
      parent_length = original_length(named.pretrained->spec);
    }
    named.parent_length =
        parent_length == settings.at("seq_len").as_integer("") ? 0 : parent_length;
    settings.set("encoding", with_encoding_defaults(settings.at("encoding"),
                                                    named.pretrained ? current_defaults(false)
                                                                     : sweep_.source.defaults,
                                                    named.parent_length));
    read_seeds(seeds, named);
    check_interims(named.interims, seeds);
    settings.erase("seeds");
    settings.set("seed", Config::integer(named.seeds.front()));
    for (std::size_t i = 0; i < point.size(); ++i) {
      const auto axis = axis_readers()[i].axis;
      (axis ? named.name.levels[*axis] : named.name.encoding) = point[i]->name;
    }
    named.dataset = static_cast<std::size_t>(std::ranges::find(sweep_.datasets, point[0]->source) -
                                             sweep_.datasets.begin());
    const std::vector<Config> budgets = by_budget(settings.at("train"));
    const Config* rates = settings.at("train").find("lr");
    count_runs(
        budgets.size() * (named.seeds.size() + (rates == nullptr ? 0 : rates->items().size())),
        settings);
    std::vector<SweepCell> cells;
    for (const Config& train : budgets) {
      SweepCell& cell = cells.emplace_back(named);
      settings.set("train", train);
      read_search(settings,
                  {sweep_.source.defaults, parents.empty() ? nullptr : parents.data(),
                   [&](const Config& run) { return checked(run, cell.name); }},
                  cell);
      const std::size_t trials = cell.space.most_trials();
      count_runs(trials - std::min(trials, cell.space.search().rates.size()), settings);
      cell.space.aim = cell.space.empty() ? Measure() : aim_;
      if (has_variants_) {
        const Config* own_class = cell.spec.encoding.find("class");
        cell.variants_encoding = (own_class ? *own_class : cell.spec.encoding.at("type")).scalar();
      }
      cell.name.levels[Axis::budget] = budget_name(cell.spec.train);
    }
    return cells;
  }

  void count_runs(std::size_t more, const Config& settings) {
    runs_ += static_cast<double>(more);
    check_count(runs_);
    bytes_ += static_cast<double>(more * settings.canonical().size());
    if (bytes_ > kMaxSettingsBytes) {
      throw InputError(file_.where(),
                       "the settings of all runs together may take at most 100 MB; shorten the "
                       "longest text or list, such as eval.sample_prompt");
    }
  }

  void check_interims(const std::vector<int>& interims, const Config& seeds) {
    interims_ = interims_.empty() ? interims : interims_;
    if (!interims.empty() && interims != interims_) {
      throw InputError(
          seeds.where(),
          "seeds has another min or max here than elsewhere, but rivals must add their "
          "seeds together; set them once, or give this entry a list of seeds");
    }
  }

  RunSpec checked(const Config& settings, const CellName& name) {
    try {
      RunSpec spec = read_run_spec(settings);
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
      options.reject("tuning_seed", fmt::format("is among the seeds, but a run that chose its rate "
                                                "must enter no verdict; try {}",
                                                unused));
    }
  }

  Config file_;
  Sweep sweep_;
  Config top_;
  Config forced_;
  std::int64_t shortest_ = std::numeric_limits<std::int64_t>::max();
  Measure measure_;
  Measure aim_;  // of tuning
  bool has_variants_ = false;
  std::vector<int> interims_;
  double runs_ = 0;
  double bytes_ = 0;
  bool one_was_good_ = false;  // then a fault lies in a combination, which its message names
};

}  // namespace

Sweep read_sweep(const SweepSource& source) { return SweepReader(source).read(); }

SweepHeading read_heading(const SweepSource& source) {
  if (!source.file.is_map()) {
    return {};  // read_sweep() says what is wrong
  }
  Config file = source.file;
  apply_assignments(source.assignments, file);
  const Config* device = file.find("device");
  return {Options(file, "").text("name", source.default_name, ""),
          device != nullptr && lowercase(device->scalar()) == "cpu"};
}

std::vector<OptionInfo> top_level_keys() {
  std::vector<OptionInfo> keys = {{"name"}};
  for (const AxisReader& reader : axis_readers()) {
    keys.push_back(
        {reader.key(),
         parse_yaml(reader.default_value == nullptr ? "" : reader.default_value, "").scalar()});
  }
  keys.insert(keys.end(), {{"seeds", kDefaultSeeds},
                           {"tuning_seed"},
                           {"tune_at"},
                           {"tune_for", "loss"},
                           {"variants"},
                           {"device", "auto"},
                           {"report"},
                           {"exclude"}});
  return keys;
}

}  // namespace posweep
