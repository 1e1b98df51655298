#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "support/config.h"
#include "support/numbers.h"

// JSON for the structs of a sweep's folder. Such a struct lists its members once, for both
// directions, in `static void fields(auto& self, const auto& visit)`. A member that is empty or
// false is left out, and one that is left out keeps its default, so members can be added later.

namespace posweep {

template <typename Value>
bool is_blank(const Value& value) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (std::is_same_v<Value, bool> || requires { value.has_value(); }) {
    return !value;
  } else {
    return false;
  }
}

template <typename Value>
Config to_json(const Value& value) {
  if constexpr (std::is_same_v<Value, Config>) {
    return value;
  } else if constexpr (std::is_same_v<Value, std::string>) {
    return Config::text(value);
  } else if constexpr (std::is_same_v<Value, bool>) {
    return Config::flag(value);
  } else if constexpr (std::is_same_v<Value, double>) {
    return Config::number(value);
  } else if constexpr (std::is_integral_v<Value>) {
    return Config::integer(static_cast<std::int64_t>(value));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_json(*value) : Config();
  } else if constexpr (requires { typename Value::mapped_type; }) {
    std::vector<Config::Entry> entries;
    entries.reserve(value.size());
    for (const auto& [key, item] : value) {
      entries.push_back({key, to_json(item)});
    }
    return Config::map(std::move(entries));
  } else if constexpr (requires { value.begin(); }) {
    std::vector<Config> items;
    items.reserve(value.size());
    for (const auto& item : value) {
      items.push_back(to_json(item));
    }
    return Config::list(std::move(items));
  } else {
    Config map = Config::map();
    Value::fields(value, [&](const char* key, const auto& field) {
      if (!is_blank(field)) {
        map.set(key, to_json(field));
      }
    });
    return map;
  }
}

/// A value of the wrong kind is an InputError.
template <typename Value>
void from_json(const Config& given, Value& value) {
  if constexpr (std::is_same_v<Value, Config>) {
    value = given;
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = given.scalar();
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = given.as_flag("a stored flag");
  } else if constexpr (std::is_same_v<Value, double>) {
    const auto exact = parse_exact(given.scalar());
    value = exact ? *exact : given.as_number("a stored number");
  } else if constexpr (std::is_integral_v<Value>) {
    value = static_cast<Value>(given.as_integer("a stored number"));
  } else if constexpr (requires { value.has_value(); }) {
    from_json(given, value.emplace());
  } else if constexpr (requires { typename Value::mapped_type; }) {
    for (const auto& [key, item] : given.entries()) {
      from_json(item, value[key]);
    }
  } else if constexpr (requires { value.begin(); }) {
    for (const Config& item : given.items()) {
      from_json(item, value.emplace_back());
    }
  } else {
    Value::fields(value, [&](const char* key, auto& field) {
      if (const Config* stored = given.find(key)) {
        from_json(*stored, field);
      }
    });
  }
}

}  // namespace posweep
