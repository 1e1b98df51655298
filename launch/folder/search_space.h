#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/measure.h"
#include "analysis/tuning/search.h"
#include "analysis/tuning/surrogate.h"
#include "support/options.h"

namespace posweep {

/// Values for some of a run's settings, by dotted key: {train.lr: 0.002, encoding.base: 1000}.
/// An item of a list goes by its index, as in encoding.parts.0.base.
using Overrides = std::map<std::string, double>;

inline constexpr const char* kLearningRateKey = "train.lr";
inline constexpr const char* kGiveUpKey = "train.give_up_above";
inline constexpr const char* kStepSecondsKey = "train.step_seconds";

/// All of a cell's automatic tuning takes at most so many runs, a challenge included, unless it has
/// more than three settings.
inline constexpr std::size_t kMaxTuningRuns = 12;

/// The most runs with which a size adjusts the learning rate of the size below it.
inline constexpr std::size_t kMaxAdjustingRuns = 5;

/// A setting that is left to tuning.
struct TunedKey {
  std::string key;
  std::vector<double> values;  // as listed; if `automatic`, the one to start from
  bool automatic = false;
  // An automatic key's SearchGrid. A folder of format 1 has none for its `lr: auto`.
  double step = 0;
  bool linear = false;
  bool whole = false;
  double steps_down = 0;  // how far it may go from the start
  double steps_up = 0;

  /// The key of a value `auto`.
  static TunedKey on_grid(std::string key, const Range& range, bool whole);

  /// Coordinates count steps on the grid from the start, or places in the list from its middle.
  analysis::Dimension dimension() const;
  double value_at(double coordinate) const;
  double coordinate_of(double value) const;

  static void fields(auto& self, const auto& visit) {
    visit("key", self.key);
    visit("values", self.values);
    visit("automatic", self.automatic);
    visit("step", self.step);
    visit("linear", self.linear);
    visit("whole", self.whole);
    visit("steps_down", self.steps_down);
    visit("steps_up", self.steps_up);
  }
};

/// What one cell's tuning may choose from, and by what.
struct SearchSpace {
  std::vector<TunedKey> keys;  // the learning rate first
  Measure aim;

  static void fields(auto& self, const auto& visit) {
    visit("keys", self.keys);
    visit("metric", self.aim.metric);
    visit("eval_len", self.aim.eval_len);
    visit("subset", self.aim.subset);
    visit("higher_is_better", self.aim.higher_is_better);
  }

  bool empty() const { return keys.empty(); }
  bool tunes_learning_rate() const { return !empty() && keys[0].key == kLearningRateKey; }
  /// Those that wait for no result.
  std::vector<Overrides> first_trials() const;
  std::size_t most_trials() const;

  /// A space with a key on a grid is searched by a Surrogate, which sees points.
  bool is_bayesian() const;
  std::vector<analysis::Dimension> dimensions() const;
  Overrides overrides_at(const analysis::Point& point) const;
  analysis::Point point_of(const Overrides& overrides) const;

  /// Any other is searched by analysis::next_round(). That sees a learning rate and a numbered
  /// candidate, which is one combination of the other keys' values. The last key's changes fastest.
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
