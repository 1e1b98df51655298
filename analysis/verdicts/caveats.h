#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "analysis/tables/measurements.h"

namespace posweep::analysis {

/// Things other than seed noise that could move a gap. Intervals do not cover them. The
/// gravest comes first.
enum class Caveat : std::uint8_t {
  unequal_tokens,
  rate_at_edge,
  unequal_params,
  unequal_tuning,
  untuned,
  rate_sensitive,
  undertrained,
  gap_moving,
  repeated_data,
  outlier_run,
};

const char* caveat_name(Caveat caveat);
/// What is wrong, as a sentence without its period.
const char* caveat_fault(Caveat caveat);

/// For each caveat that applies, its cases, such as "rope at size 1m (0.03, the highest)".
using Caveats = std::map<Caveat, std::set<std::string>>;

void add_all(Caveats& to, const Caveats& more);

/// What is wrong, a few of the `cases`, and what to change.
std::string caveat_sentence(Caveat caveat, const std::set<std::string>& cases,
                            std::size_t most_cases);

class CaveatFinder {
 public:
  CaveatFinder(const Results& results, const Measurements& measurements,
               const ReportOptions& options)
      : results_(results), measurements_(measurements), options_(options) {}

  /// The caveats of one pair in a comparison. `from` and `to` may be the same.
  Caveats of_pair(const GridPoint& from, const GridPoint& to, std::size_t a, std::size_t b);
  /// The caveats of all pairs at one grid point.
  Caveats at(const GridPoint& grid_point);

 private:
  const Results& results_;
  const Measurements& measurements_;
  const ReportOptions& options_;
  std::map<std::tuple<GridPoint, std::size_t, std::size_t>, Caveats> known_;
};

}  // namespace posweep::analysis
