#include "support/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr int kOneLine = -1;

void append_quoted(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out += '\\';
      out += c;
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  out += '"';
}

void append_line_break(std::string& out, int depth) {
  if (depth != kOneLine) {
    out += '\n';
    out.append(static_cast<std::size_t>(depth) * 2, ' ');
  }
}

[[noreturn]] void reject(const Config& value, std::string_view name, std::string_view wanted) {
  std::string found = quote(value.scalar());
  if (value.is_null()) {
    found = "empty; give it a value or remove it";
  } else if (!value.is_scalar()) {
    found = value.is_list() ? "a list" : "a map";
  }
  throw InputError(value.where(), fmt::format("{} must be {}, but is {}", name, wanted, found));
}

}  // namespace

Config Config::make_scalar(std::string text, bool quoted) {
  Config config;
  config.kind_ = Kind::scalar;
  config.scalar_ = std::move(text);
  config.quoted_ = quoted;
  return config;
}

Config Config::text(std::string value) { return make_scalar(std::move(value), true); }

Config Config::integer(std::int64_t value) { return make_scalar(std::to_string(value), false); }

Config Config::number(double value) {
  // Adding zero turns -0 into 0, so that both have one spelling.
  return make_scalar(exact_text(value + 0.0), !std::isfinite(value));
}

Config Config::verbatim(std::string json) { return make_scalar(std::move(json), false); }

Config Config::flag(bool value) { return make_scalar(value ? "true" : "false", false); }

Config Config::list(std::vector<Config> items) {
  Config config;
  config.kind_ = Kind::list;
  config.items_ = std::move(items);
  return config;
}

Config Config::map(std::vector<Entry> entries) {
  Config config;
  config.kind_ = Kind::map;
  config.entries_ = std::move(entries);
  return config;
}

Config Config::list() { return list({}); }

Config Config::map() { return map({}); }

Config Config::located(Location where) const {
  Config copy = *this;
  copy.where_ = std::move(where);
  return copy;
}

std::string Config::as_text(std::string_view name) const {
  if (!is_scalar()) {
    reject(*this, name, "a single value");
  }
  return scalar_;
}

std::int64_t Config::as_integer(std::string_view name) const {
  const auto value = parse_integer(scalar_);
  if (!value) {
    reject(*this, name, "a whole number (such as 2000, 10_000, 1e9 or 2.5B)");
  }
  return *value;
}

double Config::as_number(std::string_view name) const {
  const auto value = parse_number(scalar_);
  if (!value) {
    reject(*this, name, "a finite number (such as 0.1 or 1e-3)");
  }
  return *value;
}

bool Config::as_flag(std::string_view name) const {
  const std::string word = lowercase(scalar_);
  if (word == "true" || word == "yes" || word == "on") {
    return true;
  }
  if (word == "false" || word == "no" || word == "off") {
    return false;
  }
  reject(*this, name, "true or false");
}

std::vector<Config> Config::as_list() const { return is_list() ? items_ : std::vector{*this}; }

const Config* Config::find(std::string_view key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  return entry == entries_.end() ? nullptr : &entry->value;
}

const Config& Config::at(std::string_view key) const {
  const Config* value = find(key);
  if (value == nullptr) {
    throw InputError(where_, fmt::format("the key {} is missing", quote(key)));
  }
  return *value;
}

void Config::set(const std::string& key, Config value) {
  if (!is_null() && !is_map()) {
    reject(*this, fmt::format("the value that holds {}", quote(key)), "a map");
  }
  kind_ = Kind::map;
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) {
    entries_.push_back({key, std::move(value)});
  } else {
    entry->value = std::move(value);
  }
}

void Config::erase(std::string_view key) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.key == key; });
}

Config Config::merged_with(const Config& overrides) const {
  if (!is_map() || !overrides.is_map()) {
    return overrides;
  }
  Config merged = overrides.where_.file.empty() ? *this : located(overrides.where_);
  for (const auto& [key, value] : overrides.entries_) {
    const Config* base = find(key);
    merged.set(key, base == nullptr ? value : base->merged_with(value));
  }
  return merged;
}

std::string Config::canonical() const {
  std::string out;
  append_json(out, kOneLine);
  return out;
}

std::string Config::json() const {
  std::string out;
  append_json(out, 0);
  return out + '\n';
}

void Config::append_json(std::string& out, int depth) const {
  if (is_null()) {
    out += "null";
  } else if (is_scalar() && quoted_) {
    append_quoted(out, scalar_);
  } else if (is_scalar()) {
    out += scalar_;
  } else if (is_list()) {
    out += '[';
    for (const Config& item : items_) {
      if (&item != items_.data()) {
        out += depth == kOneLine ? "," : ", ";
      }
      item.append_json(out, depth);
    }
    out += ']';
  } else {
    append_json_map(out, depth);
  }
}

void Config::append_json_map(std::string& out, int depth) const {
  std::vector<const Entry*> order;
  order.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    order.push_back(&entry);
  }
  if (depth == kOneLine) {
    std::ranges::sort(order, {}, &Entry::key);
  }
  const int inner = depth == kOneLine ? kOneLine : depth + 1;
  out += '{';
  for (const Entry* entry : order) {
    out += entry == order.front() ? "" : ",";
    append_line_break(out, inner);
    append_quoted(out, entry->key);
    out += depth == kOneLine ? ":" : ": ";
    entry->value.append_json(out, inner);
  }
  append_line_break(out, order.empty() ? kOneLine : depth);
  out += '}';
}

}  // namespace posweep
