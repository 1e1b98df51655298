#pragma once

#include <array>
#include <set>
#include <vector>

#include "launch/sweep/axes.h"

namespace posweep {

/// The entries of the axes, and one point among them: dataset, length, size and encoding.
using GridAxes = std::array<const std::vector<AxisEntry>*, 4>;
using GridEntries = std::array<const AxisEntry*, 4>;

/// A sweep's `exclude`: the points of the grid that are not trained. The axes must outlive it.
class Exclusions {
 public:
  /// `given` may be null. Refuses a name that its axis lacks, and rules that leave an entry no run.
  Exclusions(const Config* given, const GridAxes& axes);

  bool contains(const GridEntries& point) const;

 private:
  /// By axis, the entries that it matches; none stands for all.
  using Rule = std::array<std::set<const AxisEntry*>, 4>;

  static Rule read_rule(const Config& given, const GridAxes& axes);
  void refuse_unused_entries(const Location& where, const GridAxes& axes) const;

  std::vector<Rule> rules_;
};

}  // namespace posweep
