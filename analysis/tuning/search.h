#pragma once

#include <optional>
#include <vector>

#include "analysis/tuning/scores.h"

namespace posweep::analysis {

inline constexpr int kMaxTuningSeeds = 3;

/// This search serves lists of values, and `lr: auto` in a folder of format 1. Such a folder stored
/// no decisions, so its migration replays them: what this and scores.cpp decide must not change.
inline constexpr int kSearchVersion = 1;

/// What one cell's tuning may choose from.
struct Search {
  std::vector<double> rates;  // those listed; if `automatic`, one to start from
  bool automatic = false;
  std::size_t candidates = 1;

  bool is_needed() const { return automatic || rates.size() > 1 || candidates > 1; }
  /// Those that wait for no result.
  std::vector<Trial> first_trials() const;
  std::size_t most_trials() const;
};

/// The nearest of the rates that an automatic search tries: 0.001 times a power of 2.
double grid_rate(double rate);

/// What a search does next: more trials, or else its choice.
struct Round {
  std::vector<Trial> trials;
  std::optional<Setting> choice;
};

/// `tried` has all earlier rounds' trials, with their losses.
Round next_round(const Search& search, const std::vector<Trial>& tried);

}  // namespace posweep::analysis
