#include "launch/sweep/overrides.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "launch/sweep/axes.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/step/options.h"

namespace posweep {
namespace {

bool is_list_of_maps(const std::string& key) {
  return key == "exclude" || key == "variants" ||
         std::ranges::count(axis_readers(), key, &AxisReader::key) > 0;
}

bool same_value(const Config& a, const Config& b) {
  if (a.is_list() || b.is_list()) {
    return std::ranges::equal(a.as_list(), b.as_list(), same_value);
  }
  const auto number = parse_number(a.scalar());
  return number ? number == parse_number(b.scalar())
                : lowercase(a.canonical()) == lowercase(b.canonical());
}

const Config* find_in(const Config& overrides, std::string_view section, std::string_view key) {
  const Config* map = overrides.find(section);
  return map == nullptr ? nullptr : map->find(key);
}

bool has_budget(const Config& overrides) {
  return std::ranges::any_of(
      kBudgetKeys, [&](const char* key) { return find_in(overrides, "train", key) != nullptr; });
}

[[noreturn]] void reject_conflict(const std::string& what, const Config& first,
                                  const Config& second) {
  throw InputError(second.where(),
                   fmt::format("two axes set {} differently: here and at {}. Neither outranks the "
                               "other; set it on one axis only",
                               what, first.where().text()));
}

void reject_two_units(const Config& first, const Config& second) {
  for (const std::string_view one : kBudgetKeys) {
    for (const std::string_view other : kBudgetKeys) {
      const Config* a = find_in(first, "train", one);
      const Config* b = find_in(second, "train", other);
      if (a != nullptr && b != nullptr && (one != other || !same_value(*a, *b))) {
        reject_conflict(fmt::format("the budget (train.{})", other), *a, *b);
      }
    }
  }
}

Config read_assignment(const std::string& assignment) {
  const Location where{"--set " + quote(assignment)};
  const std::size_t equals = assignment.find('=');
  const auto keys = split(trim(std::string_view(assignment).substr(0, equals)), '.');
  if (equals == std::string::npos || keys.empty() || std::ranges::count(keys, "") > 0 ||
      std::ssize(keys) > kMaxYamlDepth) {
    throw InputError(where, "write KEY=VALUE with a dotted key, as in train.lr=3e-4");
  }
  Config value = parse_yaml(assignment.substr(equals + 1), where.file);
  if (value.is_null()) {
    throw InputError(where, "the value is empty; write KEY=VALUE, as in train.lr=3e-4");
  }
  for (const std::string& key : std::views::reverse(keys)) {
    value = Config::map({{key, value}});
  }
  return relocated(value, where);
}

/// An entry that is there already stays single, so the same command can be given again.
void append_entries(const std::string& assignment, std::size_t plus, Config& file) {
  const std::string key(trim(assignment.substr(0, plus)));
  const Location where{"--set " + quote(assignment)};
  if (!is_list_of_maps(key) || (file.find(key) == nullptr && key != "exclude")) {
    throw InputError(where, "+= adds to exclude or to an axis that the file has, as in sizes+=1m");
  }
  std::vector<Config> entries =
      file.find(key) == nullptr ? std::vector<Config>() : file.at(key).as_list();
  const Config added = read_assignment(assignment).entries().front().value;
  for (const Config& entry : added.as_list()) {
    if (std::ranges::count(entries, entry.canonical(), &Config::canonical) == 0) {
      entries.push_back(entry);
    }
  }
  file.set(key, Config::list(entries).located(where));
}

}  // namespace

Config extract_overrides(Config& map) {
  Config overrides = Config::map();
  for (const char* name : kSections) {
    const Config* section = map.find(name);
    if (section != nullptr && section->is_map()) {
      overrides.set(name, *section);
    } else if (section != nullptr && !section->is_null()) {
      throw InputError(section->where(),
                       fmt::format("{0} must be a map of keys, as in {0}: {{key: value}}", name));
    }
    map.erase(name);
  }
  if (const Config* seeds = map.find("seeds")) {
    overrides.set("seeds", *seeds);
    map.erase("seeds");
  }
  return overrides;
}

Config overlay(const Config& lower, const Config& upper) {
  Config base = lower;
  if (has_budget(lower) && has_budget(upper)) {
    Config train = lower.at("train");
    for (const char* key : kBudgetKeys) {
      train.erase(key);
    }
    base.set("train", train);
  }
  return base.merged_with(upper);
}

void reject_conflicts(const Config& first, const Config& second, const Config& forced) {
  const Config* first_seeds = first.find("seeds");
  const Config* second_seeds = second.find("seeds");
  if (first_seeds != nullptr && second_seeds != nullptr && forced.find("seeds") == nullptr &&
      !same_value(*first_seeds, *second_seeds)) {
    reject_conflict("seeds", *first_seeds, *second_seeds);
  }
  if (!has_budget(forced)) {
    reject_two_units(first, second);
  }
  for (const auto& [section, keys] : second.entries()) {
    for (const auto& [key, value] : keys.entries()) {
      const Config* other = find_in(first, section, key);
      const bool budget = section == "train" && std::ranges::count(kBudgetKeys, key) > 0;
      if (other != nullptr && !budget && find_in(forced, section, key) == nullptr &&
          !same_value(*other, value)) {
        reject_conflict(fmt::format("{}.{}", section, key), *other, value);
      }
    }
  }
}

Config relocated(const Config& value, const Location& where) {
  std::vector<Config> items = value.items();
  for (Config& item : items) {
    item = relocated(item, where);
  }
  Config copy = value.is_list() ? Config::list(items) : value;
  for (const auto& [key, inner] : value.entries()) {
    copy.set(key, relocated(inner, where));
  }
  return copy.located(where);
}

Config apply_assignments(const std::vector<std::string>& assignments, Config& file) {
  Config forced = Config::map();
  for (const std::string& assignment : assignments) {
    if (const std::size_t plus = assignment.find("+="); plus < assignment.find('=')) {
      append_entries(assignment, plus, file);
      continue;
    }
    Config edit = read_assignment(assignment);
    forced = overlay(forced, extract_overrides(edit));
    const bool dotted = assignment.find('.') < assignment.find('=');
    for (const auto& [key, value] : edit.entries()) {
      // A map assigned to a list key is a list of one. It replaces the old value instead of
      // merging.
      const bool whole = !dotted && is_list_of_maps(key);
      const Config* old = whole ? nullptr : file.find(key);
      if (old != nullptr && old->is_list() && dotted) {
        throw InputError(value.where(), fmt::format("{0} is a list, which --set replaces whole, as "
                                                    "in --set '{0}=[a, b]'",
                                                    key));
      }
      file.set(key, old == nullptr ? value : old->merged_with(value));
    }
  }
  return forced;
}

}  // namespace posweep
