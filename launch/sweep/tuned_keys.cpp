#include "launch/sweep/tuned_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "encodings/read.h"
#include "launch/sweep/axes.h"
#include "launch/sweep/defaults.h"
#include "support/text.h"
#include "trainer/run/continuation.h"

namespace posweep {
namespace {

constexpr double kMaxCandidates = 64;

bool says(const Config& value, std::string_view word) { return lowercase(value.scalar()) == word; }

/// Whether a value may stand for something other than one number. `paper` asks for the baseline.
bool is_open(const Config& value) {
  return value.is_list() || says(value, "auto") || says(value, "paper");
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

/// Null where the dotted path leads nowhere.
const Config* value_at(const Config& node, std::span<const std::string> path) {
  if (path.empty()) {
    return &node;
  }
  const Config* inner = node.find(path[0]);
  if (node.is_list() && std::stoul(path[0]) < node.items().size()) {
    inner = &node.items()[std::stoul(path[0])];
  }
  return inner == nullptr ? nullptr : value_at(*inner, path.subspan(1));
}

/// The keys that the entry's type takes. A type stops asking at its first fault, so each open value
/// must first give way to a number.
std::vector<OptionInfo> all_keys_of(Config entry, std::int64_t length) {
  while (true) {
    std::vector<OptionInfo> keys = keys_of_encoding(entry, {.train_length = length});
    const auto stopped = std::ranges::find_if(keys, [&](const OptionInfo& option) {
      return option.number && entry.find(option.key) != nullptr && is_open(entry.at(option.key));
    });
    if (stopped == keys.end()) {
      return keys;
    }
    const std::vector<Config> listed = entry.at(stopped->key).items();
    listed.empty() || is_open(listed[0]) ? entry.erase(stopped->key)
                                         : entry.set(stopped->key, listed[0]);
  }
}

/// On the low side of Adam's best rate. Above it, runs scatter ten times as much, and a lucky one
/// would hold the search there.
double first_guess(const RunSpec& spec) {
  if (spec.resolved.at("train").at("optimizer").scalar() == "nesterov") {
    return analysis::grid_rate(0.25);
  }
  // Trained weights want a far lower rate than new ones.
  return analysis::grid_rate((spec.pretrained.empty() ? 0.02 : 0.002) /
                             std::sqrt(spec.train.mup ? spec.train.mup->width : spec.model.width));
}

class SearchReader {
 public:
  SearchReader(Config settings, const SearchContext& context, SweepCell& cell)
      : settings_(std::move(settings)),
        context_(context),
        cell_(cell),
        space_(cell.space),
        fair_(has_tuning_defaults(context.defaults)) {}

  void read() {
    Config train = settings_.at("train");
    read_rate(train);
    if (settings_.find("budget_model") != nullptr) {  // It counts at the first values of its lists.
      const SearchSpace before = space_;
      settings_.set("budget_model", take_section(settings_.at("budget_model"), "model"));
      space_ = before;
    }
    settings_.set("encoding", take_encoding(settings_.at("encoding"), ""));
    settings_.set("model", take_section(settings_.at("model"), "model"));
    settings_.set("train", take_section(train, "train"));
    choose_parametrization();
    cell_.settings = settings_;
    cell_.spec = context_.check(settings_);
    cell_.timed = cell_.spec.train.is_timing();
    if (says(cell_.rate, "auto")) {
      const double start = first_guess(cell_.spec);
      space_.keys.insert(
          space_.keys.begin(),
          fair_ || space_.is_bayesian()
              ? TunedKey::on_grid(kLearningRateKey, Range::above(0).searched({2 * start, 2}), false)
              : TunedKey{kLearningRateKey, {start}, true});
    } else if (!space_.tunes_learning_rate()) {
      cell_.lr = cell_.spec.train.lr;
    }
    check_values();
  }

 private:
  void read_rate(Config& train) {
    cell_.has_default_rate = fair_ && train.find("lr") == nullptr;
    if (cell_.has_default_rate) {
      train.set("lr", context_.parent ? context_.parent->rate : Config::text("auto"));
    }
    if (const Config* lr = train.find("lr")) {
      cell_.rate = *lr;
      says(*lr, "auto") ? train.erase("lr")
                        : take_list(train, "lr", kLearningRateKey, kLearningRateKey);
    }
  }

  /// Leaves the list's first value in `map`, and enters a list of several in the space.
  void take_list(Config& map, const std::string& key, const std::string& path,
                 const std::string& name) {
    const std::vector<Config> values = distinct_numbers(map.at(key), name);
    map.set(key, values[0].located(map.at(key).where()));
    if (values.size() > 1) {
      TunedKey& tuned = space_.keys.emplace_back(path);
      std::ranges::transform(values, std::back_inserter(tuned.values),
                             [&](const Config& value) { return value.as_number(name); });
    }
  }

  /// Takes `key` if it is a number of `known` that has an open value.
  void take(Config& map, const std::string& key, const std::vector<OptionInfo>& known,
            const std::string& prefix) {
    const auto option = std::ranges::find(known, key, &OptionInfo::key);
    const Config value = map.at(key);
    if (option == known.end() || !option->number || !is_open(value)) {
      return;
    }
    const std::string name =
        (prefix.starts_with("encoding.") ? prefix.substr(prefix.find('.') + 1) : prefix) + key;
    if (value.is_list()) {
      take_list(map, key, prefix + key, name);
      return;
    }
    map.erase(key);
    if (says(value, "auto")) {
      if (option->range.grid.step == 0) {
        throw InputError(value.where(),
                         name + " has no range for auto to search; list the values to try instead");
      }
      space_.keys.push_back(TunedKey::on_grid(prefix + key, option->range, option->whole));
    }
  }

  Config take_section(const Config& given, const std::string& section) {
    static const auto help = run_option_help();
    Config plain = given;
    for (const auto& [key, value] : given.entries()) {
      take(plain, key, help.at(section), section + ".");
    }
    return plain;
  }

  /// `path` is empty, or such as "parts.0.".
  Config take_encoding(const Config& written, const std::string& path) {
    const Config given = encoding_as_map(written);
    if (given.find("type") == nullptr) {
      return written;
    }
    const bool asks = fair_ || std::ranges::any_of(given.entries(), is_open, &Config::Entry::value);
    const auto known = asks ? all_keys_of(given, settings_.at("seq_len").as_integer(""))
                            : std::vector<OptionInfo>();
    Config plain = given;
    for (const auto& [key, value] : given.entries()) {
      if (key == "parts" && says(given.at("type"), "hybrid") && value.is_list()) {
        std::vector<Config> parts;
        for (const Config& part : value.items()) {
          parts.push_back(take_encoding(part, fmt::format("{}parts.{}.", path, parts.size())));
        }
        plain.set(key, Config::list(parts).located(value.where()));
      } else if (key == "bias" && says(given.at("type"), "dape")) {
        plain.set(key, take_encoding(value, path + "bias."));
      } else {
        take(plain, key, known, "encoding." + path);
      }
    }
    // A pretrained model's own encoding keeps the settings that its weights have learnt.
    const bool inherited = cell_.pretrained && counterpart({"encoding." + path, given},
                                                           cell_.pretrained->spec.encoding);
    for (const OptionInfo& option : known) {
      if (fair_ && !inherited && option.range.grid.main && given.find(option.key) == nullptr) {
        take_main_setting(plain, option, "encoding." + path + option.key);
      }
    }
    return plain;
  }

  void take_main_setting(Config& entry, const OptionInfo& option, const std::string& path) {
    const SweepCell* parent = context_.parent;
    // A second stage is not tuned, but goes on with the value that its parent's weights have
    // learnt.
    if (parent != nullptr && says(encoding_as_map(settings_.at("encoding")).at("type"),
                                  lowercase(parent->spec.encoding.at("type").scalar()))) {
      const auto theirs = std::ranges::find(parent->space.keys, path, &TunedKey::key);
      if (theirs != parent->space.keys.end()) {
        space_.keys.push_back(*theirs);
      } else if (const Config* value = value_at(parent->settings, split(path, '.'))) {
        entry.set(option.key, *value);
      }
      return;
    }
    const bool scaled = Options(settings_.at("model"), "model").flag("scale_embeddings", true, "");
    const Config* untuned = context_.defaults.at("tuning")
                                .at(scaled ? "untuned_beside_scaled_tokens" : "untuned")
                                .find(option.key);
    if (parent == nullptr && says(cell_.rate, "auto")) {
      space_.keys.push_back(TunedKey::on_grid(path, option.range, option.whole));
    } else if (untuned != nullptr && !says(entry.at("type"), "python")) {
      entry.set(option.key, *untuned);
    }
  }

  /// The default rate is tuned at one size and carried to the others, which takes muP.
  void choose_parametrization() {
    Config train = settings_.at("train");
    if (!fair_) {
      return;
    }
    if (train.find("parametrization") == nullptr &&
        (context_.parent
             ? context_.parent->spec.train.mup.has_value()
             : cell_.has_default_rate && mup_obstacle(context_.check(settings_)).empty())) {
      train.set("parametrization", Config::text("mup"));
    }
    const Config* rules = train.find("parametrization");
    if (rules != nullptr && says(*rules, "mup") && train.find("mup_encodings") == nullptr) {
      train.set("mup_encodings", Config::flag(true));
    }
    settings_.set("train", train);
  }

  void check_values() const {
    double combinations = 1;
    for (const TunedKey& tuned : space_.keys) {
      combinations *= tuned.key == kLearningRateKey ? 1 : static_cast<double>(tuned.values.size());
    }
    if (combinations > kMaxCandidates) {
      throw InputError(
          cell_.where,
          fmt::format("the lists of one run's settings may give at most {} combinations to tune",
                      kMaxCandidates));
    }
    if (space_.tunes_learning_rate() && !space_.keys[0].automatic) {
      for (const double rate : space_.keys[0].values) {
        context_.check(with_overrides(settings_, {{kLearningRateKey, rate}}));
      }
    }
    const std::vector<Overrides> candidates = space_.candidates();
    for (const Overrides& candidate : std::span(candidates).subspan(1)) {
      if (context_.check(with_overrides(settings_, candidate)).evaluation_identity.canonical() !=
          cell_.spec.evaluation_identity.canonical()) {
        throw InputError(
            cell_.where,
            "this encoding lists values of an option that acts only in evaluation, so "
            "training cannot tune it; give each value an entry, and they share one run");
      }
    }
  }

  Config settings_;
  const SearchContext& context_;
  SweepCell& cell_;
  SearchSpace& space_;
  bool fair_;  // see has_tuning_defaults()
};

}  // namespace

Config with_overrides(Config settings, const Overrides& overrides) {
  for (const auto& [key, value] : overrides) {
    settings = replaced(std::move(settings), split(key, '.'), Config::number(value));
  }
  return settings;
}

std::vector<Config> distinct_numbers(const Config& given, const std::string& name) {
  std::set<double> seen;
  std::vector<Config> values = filled_list(given, name);
  for (const Config& value : values) {
    if (!seen.insert(value.as_number(name)).second) {
      throw InputError(value.where(),
                       fmt::format("{} has {} twice, which would count one run as two; remove one",
                                   name, value.scalar()));
    }
  }
  return values;
}

void read_search(Config settings, const SearchContext& context, SweepCell& cell) {
  SearchReader(std::move(settings), context, cell).read();
}

}  // namespace posweep
