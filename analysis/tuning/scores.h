#pragma once

#include <cmath>
#include <map>
#include <vector>

namespace posweep::analysis {

/// What tuning chooses: a rate, and one of the combinations of an encoding's listed options.
struct Setting {
  double lr = 0;
  std::size_t candidate = 0;

  auto operator<=>(const Setting&) const = default;
};

/// A tuning run.
struct Trial {
  Setting setting;
  int seed = 0;     // which of the tuning seeds, from 0
  double loss = 0;  // infinite where it diverged
};

struct Score {
  double loss = 0;  // as on the first seed; infinite if any seed diverged
  int seeds = 0;
};

struct Scores {
  std::map<Setting, Score> of;
  double noise = std::nan("");  // the standard deviation of one run; unknown with one seed

  /// Ties go to the lower rate.
  Setting best() const;
};

/// Fits loss = setting + seed, so that settings compare fairly though only some have more seeds.
Scores score_trials(const std::vector<Trial>& trials);

}  // namespace posweep::analysis
