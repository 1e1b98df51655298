#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "support/config.h"

namespace posweep {

/// The values that `auto` tries for a number: `start` times powers of `step`, or `start` plus
/// multiples of it if `linear`.
struct SearchGrid {
  double start = 0;
  double step = 0;  // 0 where the number cannot be `auto`
  bool linear = false;
  bool main = false;  // an encoding's main setting, which is tuned whenever the rate is
};

/// The values that a number may take.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool open_low = false;
  bool open_high = false;
  SearchGrid grid = {};

  static Range at_least(double low) { return {.low = low}; }
  static Range above(double low) { return {.low = low, .open_low = true}; }
  static Range between(double low, double high) { return {.low = low, .high = high}; }
  /// From 0 up to but excluding 1.
  static Range fraction() { return {.low = 0, .high = 1, .open_high = true}; }

  Range searched(SearchGrid on) const { return {low, high, open_low, open_high, on}; }
  Range as_main_setting(SearchGrid on) const {
    return searched({on.start, on.step, on.linear, /*main=*/true});
  }
  bool contains(double value) const {
    return (open_low ? value > low : value >= low) && (open_high ? value < high : value <= high);
  }
};

/// A key that a component asked for: what `posweep encodings` lists and the manual must cover.
struct OptionInfo {
  std::string key;
  std::string default_value;  // empty where there is no default
  std::string help;
  bool number = false;  // the value is one number, so a sweep may list values to tune
  bool whole = false;
  Range range = {};
};

/// Reads one map strictly. A component asks for each of its keys, whether or not it will use the
/// value, then calls finish(), which refuses any key that nobody asked for.
class Options {
 public:
  /// `section` prefixes keys in messages ("train" gives "train.lr"). Null counts as an empty map.
  Options(Config map, std::string section);

  std::int64_t integer(const std::string& key, std::int64_t default_value, Range range,
                       const std::string& help);
  double number(const std::string& key, double default_value, Range range, const std::string& help);
  bool flag(const std::string& key, bool default_value, const std::string& help);
  std::string text(const std::string& key, const std::string& default_value,
                   const std::string& help);
  /// The first of `choices` is the default. Case is ignored; the listed spelling is returned.
  std::string choice(const std::string& key, const std::vector<std::string>& choices,
                     const std::string& help);

  /// Whether the key has the value `auto`. If so it counts as read, and as no default.
  bool is_auto(const std::string& key);

  /// Keys without a default.
  std::optional<std::int64_t> optional_integer(const std::string& key, Range range,
                                               const std::string& help);
  std::optional<double> optional_number(const std::string& key, Range range,
                                        const std::string& help);
  /// A list of numbers, or one number; empty by default.
  std::vector<std::int64_t> integers(const std::string& key, Range range, const std::string& help);
  std::vector<double> numbers(const std::string& key, Range range, const std::string& help);

  /// A value that the caller reads itself, or null where the key is absent. It enters resolved()
  /// and identity() only through record().
  const Config* take(const std::string& key, const std::string& help);
  void record(const std::string& key, const Config& resolved, const Config& identity);
  /// Leaves a key out of identity(), for one that does not change results.
  void exclude_from_identity(const std::string& key);

  bool has(const std::string& key) const { return map_.find(key) != nullptr; }
  /// Refuses `key`, at its line: "FILE:LINE: section.key PROBLEM".
  [[noreturn]] void reject(const std::string& key, const std::string& problem) const;
  void finish() const;

  /// Every key asked for, defaults filled in, in one spelling. Reading it again gives the same.
  const Config& resolved() const { return resolved_; }
  /// Only the keys that differ from their defaults, so that adding an option changes no id.
  const Config& identity() const { return identity_; }
  const std::vector<OptionInfo>& known() const { return known_; }

 private:
  std::string name_of(const std::string& key) const;
  const Config* ask(const std::string& key, const Config& default_value, const std::string& help);
  const Config* ask_number(const std::string& key, const Config& default_value, Range range,
                           bool whole, const std::string& help);
  void remember(const std::string& key, const Config& value, const Config& default_value);
  void check_range(const std::string& key, const Config& given, Range range) const;
  std::vector<Config> ask_list(const std::string& key, const std::string& help);

  Config map_;
  std::string section_;
  Config resolved_ = Config::map();
  Config identity_ = Config::map();
  std::vector<OptionInfo> known_;
};

}  // namespace posweep
