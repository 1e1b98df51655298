#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/tuning/scores.h"

namespace posweep::analysis {

inline constexpr int kMostTuningSeeds = 3;

/// What one cell's tuning may choose from.
struct Search {
  std::vector<double> rates;  // those listed; if `automatic`, one to start from
  bool automatic = false;
  std::size_t variants = 1;

  bool is_needed() const { return automatic || rates.size() > 1 || variants > 1; }
  /// Those that wait for no result.
  std::vector<Trial> first_trials() const;
  std::size_t most_trials() const;
};

/// The nearest of the rates that an automatic search tries: 0.001 times a power of 2.
double grid_rate(double rate);

struct SearchState {
  std::vector<Trial> trials;      // all that are known to be needed, in a fixed order
  std::optional<Setting> choice;  // once no more are
  std::size_t known = 0;          // the first so many have their losses
};

/// Follows the search as far as `loss_of` has results, which it asks for by a trial's place. It is
/// a function of those alone, and more results only ever append to it.
SearchState replay(const Search& search,
                   const std::function<std::optional<double>(std::size_t, const Trial&)>& loss_of);

}  // namespace posweep::analysis
