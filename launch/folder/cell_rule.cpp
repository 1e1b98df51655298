#include "launch/folder/cell_rule.h"

#include <algorithm>
#include <type_traits>

#include "support/numbers.h"

namespace posweep {
namespace {

template <typename Rule, typename Visit>
  requires std::is_same_v<std::remove_const_t<Rule>, CellRule>
void for_each_field(Rule& rule, const Visit& visit) {
  visit("rates", rule.search.rates);
  visit("automatic", rule.search.automatic);
  visit("search_space", rule.search_space);
  visit("tuning_seeds", rule.tuning_seeds);
  visit("variants", rule.variants);
  visit("tuning_cell", rule.tuning_cell);
  visit("parent_cell", rule.parent_cell);
  visit("shorter_cell", rule.shorter_cell);
  visit("twin_cell", rule.twin_cell);
  visit("decay_start", rule.decay_start);
  visit("inherited_tokens", rule.inherited_tokens);
  visit("looks", rule.looks);
  visit("at_first_end", rule.at_first_end);
  visit("at_last_end", rule.at_last_end);
  visit("report", rule.report);
  visit("bigram_loss", rule.bigram_loss);
}

template <typename Value, typename Visit>
  requires std::is_same_v<std::remove_const_t<Value>, Variant>
void for_each_field(Value& variant, const Visit& visit) {
  visit("options", variant.options);
  visit("id_template", variant.id_template);
  visit("params", variant.params);
  visit("non_embedding_params", variant.non_embedding_params);
  visit("flops_per_token", variant.flops_per_token);
}

/// Every scalar is stored as text, so that a rule that was read is written as it was.
template <typename Value>
Config stored(const Value& value) {
  if constexpr (std::is_same_v<Value, Config>) {
    return value;
  } else if constexpr (std::is_same_v<Value, std::string>) {
    return Config::text(value);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return Config::text(exact_text(static_cast<double>(value)));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? stored(*value) : Config();
  } else if constexpr (requires { value.begin(); }) {
    std::vector<Config> items;
    std::ranges::transform(value, std::back_inserter(items), stored<typename Value::value_type>);
    return Config::list(items);
  } else {
    Config map = Config::map();
    for_each_field(value, [&](const char* key, const auto& field) { map.set(key, stored(field)); });
    return map;
  }
}

template <typename Value>
void read(const Config& given, Value& value) {
  if constexpr (std::is_same_v<Value, Config>) {
    value = given;
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = given.scalar();
  } else if constexpr (std::is_same_v<Value, double>) {
    value = given.scalar() == "nan" ? std::nan("") : given.as_number("a rule's number");
  } else if constexpr (std::is_arithmetic_v<Value>) {
    value = static_cast<Value>(given.as_integer("a rule's number"));
  } else if constexpr (requires { value.has_value(); }) {
    if (!given.is_null()) {
      read(given, value.emplace());
    }
  } else if constexpr (requires { value.begin(); }) {
    for (const Config& item : given.items()) {
      read(item, value.emplace_back());
    }
  } else {
    for_each_field(value, [&](const char* key, auto& field) { read(given.at(key), field); });
  }
}

}  // namespace

std::optional<std::size_t> CellRule::look_of(std::size_t place) const {
  const auto look = std::ranges::upper_bound(looks, static_cast<int>(place));
  return looks.empty() || look != looks.end() ? std::optional<std::size_t>(look - looks.begin())
                                              : std::nullopt;
}

std::string rule_text(const CellRule& rule) { return stored(rule).canonical(); }

CellRule parse_rule(const Config& stored) {
  CellRule rule;
  read(stored, rule);
  rule.search.variants = rule.variants.size();
  return rule;
}

}  // namespace posweep
