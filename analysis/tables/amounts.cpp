#include "analysis/tables/amounts.h"

#include <algorithm>
#include <cmath>

#include "analysis/tables/cells.h"

namespace posweep::analysis {
namespace {

/// For each level, the smallest count among its runs.
Amounts counted(const Results& results, Axis axis, double Run::* member, std::string unit) {
  Amounts amounts{std::move(unit), std::vector(results.levels(axis).size(), kUnknown)};
  for (const Run& run : results.runs()) {
    double& least = amounts.values[run.grid_point[axis]];
    least = std::fmin(least, run.*member);
  }
  return amounts;
}

Amounts labelled(const Results& results, Axis axis, std::string unit) {
  Amounts amounts{.unit = std::move(unit)};
  for (const std::string& name : results.levels(axis)) {
    // A name such as "pythia-160m" ends in its number.
    const auto last_word = label_value(name.substr(name.find_last_of("-_ =/") + 1));
    amounts.values.push_back(label_value(name).value_or(last_word.value_or(kUnknown)));
  }
  return amounts;
}

Amounts budgets_of(const Results& results) {
  const auto unit_of = [](const std::string& name) {
    return whole_label_value(name) ? "" : name.substr(name.find(' ') + 1);
  };
  const auto& names = results.levels(Axis::budget);
  const std::string unit = unit_of(names[0]);
  const Amounts amounts = labelled(results, Axis::budget, unit.empty() ? "units of budget" : unit);
  return amounts.all_known() && std::ranges::count(names, unit, unit_of) == std::ssize(names)
             ? amounts
             : counted(results, Axis::budget, &Run::progress, results.notes().progress);
}

Amounts sizes_of(const Results& results) {
  const TableNotes& notes = results.notes();
  if (!notes.size_unit.empty()) {
    return labelled(results, Axis::size, notes.size_unit);
  }
  for (const auto& [member, unit] :
       {std::pair(&Run::non_embedding_params, "non-embedding parameters"),
        {&Run::params, "parameters"}}) {
    const Amounts amounts = counted(results, Axis::size, member, unit);
    // Where several sizes of someone else's table share a count, it is not what their sizes mean.
    const bool distinct = std::ranges::adjacent_find(amounts.values) == amounts.values.end();
    if (amounts.all_known() && (distinct || notes.columns.empty())) {
      return amounts;
    }
  }
  const std::string largest = key_of(results.levels(Axis::size).back());
  const bool counts = largest.find_first_of("kmb") != std::string::npos;
  return labelled(results, Axis::size, counts ? "parameters" : "units of size");
}

}  // namespace

bool Amounts::all_known() const {
  return std::ranges::all_of(values, [](double value) { return value > 0 && value < HUGE_VAL; });
}

Amounts amounts_of(const Results& results, Axis axis) {
  return axis == Axis::size ? sizes_of(results) : budgets_of(results);
}

}  // namespace posweep::analysis
