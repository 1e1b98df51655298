#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/statistics/estimate.h"
#include "analysis/tables/amounts.h"

namespace posweep::analysis {

/// A pair's chance counts as sure from here on. The shortlist and the intervals hold as much.
inline constexpr double kSure = 0.9;

struct PairForecast {
  std::size_t a = 0;
  std::size_t b = 0;
  double chance = kUnknown;  // that a is the better
  double gap = kUnknown;     // a minus b, in the measure's unit
  double half_width = kUnknown;
  std::string reason;  // Why it has no chance.
};

struct RivalForecast {
  std::size_t encoding = 0;
  double chance_best = kUnknown;
  bool keep = false;
  bool catching_up = false;  // At its pace so far, it would pass the leader before the target.
  std::string reason;        // Why it has no chance.
};

/// How the forecast of the largest trained size, made from the smaller ones, came out.
struct BackTest {
  int pairs = 0;
  int sure = 0;
  int sure_and_right = 0;
  bool kept_the_winner = false;
};

/// The forecast for one ladder: a slice of the grid along the sizes or the budgets.
struct Forecast {
  std::vector<GridPoint> line;     // all its levels
  std::vector<GridPoint> trained;  // those that the forecast rests on
  double target = kUnknown;
  std::string reason;      // Why there is no shortlist.
  std::size_t leader = 0;  // It is ahead so far, which need not make it the likeliest.
  std::vector<PairForecast> pairs;
  std::vector<RivalForecast> rivals;  // the likeliest first
  std::optional<BackTest> back_test;
  /// From this entry of `trained` on, every level orders four pairs in five as the last does.
  std::size_t informative_from = 0;

  std::vector<std::size_t> shortlist() const;
  /// With the gap and the chance turned so that `a` is this one.
  PairForecast pair(std::size_t a, std::size_t b) const;
};

struct Forecasts {
  Axis axis = Axis::size;
  Amounts amounts;
  std::vector<Forecast> ladders;

  double amount(const GridPoint& grid_point) const { return amounts.values[grid_point[axis]]; }
};

/// It runs along the budgets if the headline does or there is one size, and else along the sizes.
Forecasts forecast_all(const Results& results, Axis headline_axis, const ReportOptions& options);

}  // namespace posweep::analysis
