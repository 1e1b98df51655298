#include "analysis/tables/results.h"

#include <algorithm>
#include <cmath>

#include "analysis/tuning/record.h"
#include "support/text.h"

namespace posweep::analysis {

Results::Results(SweepNames names, std::vector<Run> runs, bool paired, TableNotes notes)
    : names_(std::move(names)), runs_(std::move(runs)), paired_(paired), notes_(std::move(notes)) {
  // A fixed order makes every sum independent of the order of the table's rows.
  const auto order = [](const Run& run) {
    return std::tie(run.grid_point, run.encoding, run.seed);
  };
  std::ranges::stable_sort(runs_, {}, order);
  std::map<std::string_view, Cell> by_id;
  for (const Run& run : runs_) {
    auto& cells = cells_.try_emplace(run.grid_point, encodings().size()).first->second;
    if (run.counts()) {
      cells[run.encoding].push_back(&run);
    } else if (run.cell_id.empty() || (run.tuning && !run.search.empty())) {
      // A sweep's other rows are timing runs, and seeds that a challenge replaced.
      trials_[{run.grid_point, run.encoding}].push_back(&run);
      by_id[run.cell_id].push_back(&run);
    }
  }
  for (const Run& run : runs_) {
    if (!run.tuning_cell_id.empty()) {
      trials_.try_emplace({run.grid_point, run.encoding}, by_id[run.tuning_cell_id]);
    }
  }
  for (const auto& [where, trials] : trials_) {
    const Cell& counted = cell(where.first, where.second);
    if (const auto tuning = tuning_of(*this, where.first, where.second)) {
      edges_[where] = tuning->edges;
    } else if (!counted.empty() && counted[0]->search.find(": 2 values") != std::string::npos) {
      edges_[where] = "a list of two has only ends";  // This is known before any run.
    }
  }
}

std::string Results::edge(const GridPoint& grid_point, std::size_t encoding) const {
  const auto found = edges_.find({grid_point, encoding});
  return found == edges_.end() ? "" : found->second;
}

Results Results::rescored(const Measure& measure,
                          const std::function<std::optional<Metric>(const Run&)>& measured) const {
  std::vector<Run> runs = runs_;
  TableNotes notes = notes_;
  notes.measure = measure;
  for (Run& run : runs) {
    if (run.outcome != Outcome::done) {
      continue;
    }
    const Metric row = measured(run).value_or(Metric{.value = kUnknown});
    run.loss = row.value;
    run.protocol = row.protocol;
    run.rounding = 0;
    notes.measure.longest_context =
        std::max(notes.measure.longest_context, longest_context_in(row.protocol));
    if (!std::isfinite(row.value)) {
      run.outcome = std::isnan(row.value) ? Outcome::unmeasured : Outcome::diverged;
    }
  }
  return {names_, std::move(runs), paired_, std::move(notes)};
}

const Cell& Results::trials(const GridPoint& grid_point, std::size_t encoding) const {
  static const Cell kEmpty;
  const auto found = trials_.find({grid_point, encoding});
  return found == trials_.end() ? kEmpty : found->second;
}

const Cell& Results::cell(const GridPoint& grid_point, std::size_t encoding) const {
  static const Cell kEmpty;
  const auto found = cells_.find(grid_point);
  return found == cells_.end() ? kEmpty : found->second[encoding];
}

Cell Results::runs_at(const GridPoint& grid_point) const {
  Cell runs;
  for (std::size_t encoding = 0; encoding < encodings().size(); ++encoding) {
    std::ranges::copy(cell(grid_point, encoding), std::back_inserter(runs));
  }
  return runs;
}

std::vector<std::vector<GridPoint>> Results::lines(Axis axis) const {
  // Slices are sorted by their levels, in the order of the columns but with the size last.
  std::map<std::pair<std::vector<std::size_t>, std::size_t>, std::vector<GridPoint>> grouped;
  for (const auto& [grid_point, cells] : cells_) {
    std::vector<std::size_t> others;
    std::ranges::transform(kColumnAxes, std::back_inserter(others), [&](Axis other) {
      return other == axis || other == Axis::size ? 0 : grid_point[other];
    });
    grouped[{others, axis == Axis::size ? 0 : grid_point[Axis::size]}].push_back(grid_point);
  }
  std::vector<std::vector<GridPoint>> found;
  found.reserve(grouped.size());
  for (auto& [others, line] : grouped) {
    found.push_back(std::move(line));
  }
  return found;
}

std::string Results::describe(const GridPoint& grid_point, Axis axis) const {
  return std::string(axis_word(axis)) + " " + level(grid_point, axis);
}

std::string Results::describe(const GridPoint& grid_point) const {
  std::vector parts = {
      level(grid_point, Axis::size).empty() ? "" : describe(grid_point, Axis::size),
      describe_others(grid_point, Axis::size)};
  std::erase(parts, "");
  return parts.empty() ? "the only size" : join(parts, ", ");
}

std::string Results::describe_others(const GridPoint& grid_point, Axis axis) const {
  std::vector<std::string> parts;
  for (const Axis other : kColumnAxes) {
    if (other != axis && levels(other).size() > 1) {
      parts.push_back(describe(grid_point, other));
    }
  }
  return join(parts, ", ");
}

const char* outcome_name(Outcome outcome) {
  static constexpr std::array kNames = {"done", "diverged", "failed", "unfinished", "not measured"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

std::vector<double> losses(const Cell& cell) {
  std::vector<double> found;
  for (const Run* run : cell) {
    if (run->outcome == Outcome::done) {
      found.push_back(run->loss);
    }
  }
  return found;
}

double finished_mean(const Cell& cell, double Run::* member) {
  double sum = 0;
  for (const Run* run : cell) {
    sum += run->outcome == Outcome::done ? run->*member : 0;
  }
  return sum / count_of(cell, Outcome::done);
}

int count_of(const Cell& cell, Outcome outcome) {
  return static_cast<int>(std::ranges::count(cell, outcome, &Run::outcome));
}

std::optional<std::string_view> protocol_of(const Cell& cell) {
  std::optional<std::string_view> shared;
  for (const Run* run : cell) {
    if (run->outcome == Outcome::done) {
      if (shared && *shared != run->protocol) {
        return std::nullopt;
      }
      shared = run->protocol;
    }
  }
  return shared.value_or("");
}

}  // namespace posweep::analysis
