#include "support/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace posweep {

Options::Options(Config map, std::string section)
    : map_(std::move(map)), section_(std::move(section)) {
  if (!map_.is_map() && !map_.is_null()) {
    throw InputError(map_.where(), fmt::format("{} must be a map of keys, as in {{key: value}}",
                                               section_.empty() ? "the file" : section_));
  }
}

std::string Options::name_of(const std::string& key) const {
  return section_.empty() ? key : section_ + "." + key;
}

const Config* Options::ask(const std::string& key, const Config& default_value,
                           const std::string& help) {
  known_.push_back({key, default_value.scalar(), help});
  return map_.find(key);
}

const Config* Options::ask_number(const std::string& key, const Config& default_value, Range range,
                                  bool whole, const std::string& help) {
  const Config* given = ask(key, default_value, help);
  known_.back() = {key, default_value.scalar(), help, /*number=*/true, whole, range};
  return given;
}

void Options::remember(const std::string& key, const Config& value, const Config& default_value) {
  resolved_.set(key, value);
  if (value.canonical() != default_value.canonical()) {
    identity_.set(key, value);
  }
}

void Options::check_range(const std::string& key, const Config& given, Range range) const {
  if (range.contains(given.as_number(name_of(key)))) {
    return;
  }
  std::vector<std::string> bounds;
  if (std::isfinite(range.low)) {
    bounds.push_back(fmt::format("{} {}", range.open_low ? "above" : "at least", range.low));
  }
  if (std::isfinite(range.high)) {
    bounds.push_back(fmt::format("{} {}", range.open_high ? "below" : "at most", range.high));
  }
  throw InputError(given.where(), fmt::format("{} must be {}, but is {}", name_of(key),
                                              join(bounds, " and "), given.scalar()));
}

std::int64_t Options::integer(const std::string& key, std::int64_t default_value, Range range,
                              const std::string& help) {
  std::int64_t value = default_value;
  if (const Config* given = ask_number(key, Config::integer(default_value), range, true, help)) {
    value = given->as_integer(name_of(key));
    check_range(key, *given, range);
  }
  remember(key, Config::integer(value), Config::integer(default_value));
  return value;
}

double Options::number(const std::string& key, double default_value, Range range,
                       const std::string& help) {
  double value = default_value;
  if (const Config* given = ask_number(key, Config::number(default_value), range, false, help)) {
    value = given->as_number(name_of(key));
    check_range(key, *given, range);
  }
  remember(key, Config::number(value), Config::number(default_value));
  return value;
}

bool Options::flag(const std::string& key, bool default_value, const std::string& help) {
  const Config* given = ask(key, Config::flag(default_value), help);
  const bool value = given == nullptr ? default_value : given->as_flag(name_of(key));
  remember(key, Config::flag(value), Config::flag(default_value));
  return value;
}

std::string Options::text(const std::string& key, const std::string& default_value,
                          const std::string& help) {
  const Config* given = ask(key, Config::text(default_value), help);
  std::string value = given == nullptr ? default_value : given->as_text(name_of(key));
  remember(key, Config::text(value), Config::text(default_value));
  return value;
}

std::string Options::choice(const std::string& key, const std::vector<std::string>& choices,
                            const std::string& help) {
  const Config default_value = Config::text(choices.front());
  const Config* given = ask(key, default_value, fmt::format("{} ({})", help, join(choices, ", ")));
  const std::string written = (given == nullptr ? default_value : *given).as_text(name_of(key));
  const auto chosen = std::ranges::find(choices, lowercase(written), lowercase);
  if (chosen == choices.end()) {
    // The nearest spelling may be the wrong choice, as float32 is for bfloat16.
    const std::string all = join(choices, ", ");
    const std::string hint = suggest(written, choices);
    reject(key, fmt::format("cannot be {}; {}{}", quote(written), hint,
                            hint.ends_with(all) ? "" : " The choices are " + all));
  }
  remember(key, Config::text(*chosen), default_value);
  return *chosen;
}

std::optional<std::int64_t> Options::optional_integer(const std::string& key, Range range,
                                                      const std::string& help) {
  const Config* given = ask_number(key, {}, range, true, help);
  if (given == nullptr) {
    return std::nullopt;
  }
  const std::int64_t value = given->as_integer(name_of(key));
  check_range(key, *given, range);
  remember(key, Config::integer(value), {});
  return value;
}

std::optional<double> Options::optional_number(const std::string& key, Range range,
                                               const std::string& help) {
  const Config* given = ask_number(key, {}, range, false, help);
  if (given == nullptr) {
    return std::nullopt;
  }
  check_range(key, *given, range);
  const double value = given->as_number(name_of(key));
  remember(key, Config::number(value), {});
  return value;
}

std::vector<Config> Options::ask_list(const std::string& key, const std::string& help) {
  const Config* given = take(key, help);
  return given == nullptr ? std::vector<Config>() : given->as_list();
}

std::vector<std::int64_t> Options::integers(const std::string& key, Range range,
                                            const std::string& help) {
  std::vector<std::int64_t> values;
  std::vector<Config> items = ask_list(key, help);
  for (Config& item : items) {
    values.push_back(item.as_integer(name_of(key)));
    check_range(key, item, range);
    item = Config::integer(values.back());
  }
  remember(key, Config::list(items), Config::list());
  return values;
}

std::vector<double> Options::numbers(const std::string& key, Range range, const std::string& help) {
  std::vector<double> values;
  std::vector<Config> items = ask_list(key, help);
  for (Config& item : items) {
    values.push_back(item.as_number(name_of(key)));
    check_range(key, item, range);
    item = Config::number(values.back());
  }
  remember(key, Config::list(items), Config::list());
  return values;
}

bool Options::is_auto(const std::string& key) {
  if (!has(key) || lowercase(map_.at(key).scalar()) != "auto") {
    return false;
  }
  take(key, "");
  record(key, Config::text("auto"), Config::text("auto"));
  return true;
}

const Config* Options::take(const std::string& key, const std::string& help) {
  return ask(key, {}, help);
}

void Options::record(const std::string& key, const Config& resolved, const Config& identity) {
  resolved_.set(key, resolved);
  if (identity.is_scalar() || !identity.items().empty() || !identity.entries().empty()) {
    identity_.set(key, identity);
  }
}

void Options::exclude_from_identity(const std::string& key) { identity_.erase(key); }

void Options::reject(const std::string& key, const std::string& problem) const {
  const Config* given = map_.find(key);
  const bool placed = given != nullptr && !given->where().file.empty();
  throw InputError(placed ? given->where() : map_.where(), name_of(key) + " " + problem);
}

void Options::finish() const {
  std::vector<std::string> keys;
  keys.reserve(known_.size());
  for (const OptionInfo& option : known_) {
    keys.push_back(option.key);
  }
  for (const auto& [key, value] : map_.entries()) {
    if (std::ranges::find(keys, key) == keys.end()) {
      const bool glued = key.find(':') != std::string::npos;  // "{lr:0.1}" is one key to YAML
      throw InputError(
          value.where(),
          fmt::format("unknown key {}{}; {}", quote(key), section_.empty() ? "" : " in " + section_,
                      glued ? "put a space after the colon" : suggest(key, keys)));
    }
  }
}

}  // namespace posweep
