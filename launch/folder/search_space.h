#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/tuning/search.h"

namespace posweep {

/// Values for some of a run's settings, by dotted key: {train.lr: 0.002, encoding.base: 1000}.
/// An item of a list goes by its index, as in encoding.parts.0.base.
using Overrides = std::map<std::string, double>;

inline constexpr const char* kLearningRateKey = "train.lr";

/// A setting that is left to tuning.
struct TunedKey {
  std::string key;
  std::vector<double> values;  // as listed; if `automatic`, the one to start from
  bool automatic = false;

  static void fields(auto& self, const auto& visit) {
    visit("key", self.key);
    visit("values", self.values);
    visit("automatic", self.automatic);
  }
};

/// What one cell's tuning may choose from. The search itself (analysis/tuning/) sees a learning
/// rate and a numbered candidate, which is one combination of all other keys' values.
struct SearchSpace {
  std::vector<TunedKey> keys;  // the learning rate first

  static void fields(auto& self, const auto& visit) { visit("keys", self.keys); }

  bool empty() const { return keys.empty(); }
  bool tunes_learning_rate() const { return !empty() && keys[0].key == kLearningRateKey; }
  /// The last key's value changes fastest.
  std::vector<Overrides> candidates() const;
  analysis::Search search() const;
  Overrides overrides_of(analysis::Setting setting) const;
  analysis::Setting setting_of(Overrides overrides) const;
  /// Those of `overrides` that this space tunes.
  Overrides restrict(Overrides overrides) const;

  /// "lr: auto; base: 3 values"
  std::string text() const;
  /// All but the learning rate: "base=1000 fraction=0.5".
  std::string options_text(const Overrides& overrides) const;
  /// These two do not depend on the order of a list, or on where an automatic search starts.
  std::string canonical() const;
  Overrides lowest() const;
};

}  // namespace posweep
