#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/errors.h"

namespace posweep {

/// A plain tree of settings that remembers where each one was written. Copies are independent.
class Config {
 public:
  enum class Kind : std::uint8_t { null, scalar, list, map };
  struct Entry;

  static Config text(std::string value);
  static Config integer(std::int64_t value);
  static Config number(double value);
  static Config flag(bool value);
  /// A scalar that canonical() prints as `json`, unquoted. It can replace the value that gave
  /// `json`.
  static Config verbatim(std::string json);
  static Config list(std::vector<Config> items);
  static Config list();
  static Config map(std::vector<Entry> entries);
  static Config map();

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::null; }
  bool is_scalar() const { return kind_ == Kind::scalar; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_map() const { return kind_ == Kind::map; }

  /// For a value in a map, the line of its key.
  const Location& where() const { return where_; }
  Config located(Location where) const;

  /// A scalar as written. Its meaning is given by the `as_` readers, never guessed.
  const std::string& scalar() const { return scalar_; }
  const std::vector<Config>& items() const { return items_; }
  const std::vector<Entry>& entries() const { return entries_; }

  /// These throw an InputError that calls the value `name`.
  std::string as_text(std::string_view name) const;
  std::int64_t as_integer(std::string_view name) const;
  double as_number(std::string_view name) const;
  bool as_flag(std::string_view name) const;
  /// A single value stands for a list of one.
  std::vector<Config> as_list() const;

  /// Null where the key is absent or this is no map.
  const Config* find(std::string_view key) const;
  /// Throws an InputError where the key is absent.
  const Config& at(std::string_view key) const;
  /// Adds or replaces a key. A null value becomes a map.
  void set(const std::string& key, Config value);
  void erase(std::string_view key);
  /// Maps merge key by key at every depth; anything else is replaced by `overrides`.
  Config merged_with(const Config& overrides) const;

  /// JSON on one line with sorted keys: equal settings give equal text.
  std::string canonical() const;
  /// Indented JSON in the keys' own order. parse_yaml reads it back.
  std::string json() const;

 private:
  static Config make_scalar(std::string text, bool quoted);
  void append_json(std::string& out, int depth) const;
  void append_json_map(std::string& out, int depth) const;

  Kind kind_ = Kind::null;
  bool quoted_ = false;  // in JSON: text is, numbers and flags are not
  std::string scalar_;
  std::vector<Config> items_;
  std::vector<Entry> entries_;
  Location where_;
};

struct Config::Entry {
  std::string key;
  Config value;
};

}  // namespace posweep
