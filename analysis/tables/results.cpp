#include "analysis/tables/results.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace posweep::analysis {

Results::Results(ByAxis<std::vector<std::string>> levels, std::vector<std::string> encodings,
                 std::vector<Run> runs, bool paired)
    : levels_(std::move(levels)),
      encodings_(std::move(encodings)),
      runs_(std::move(runs)),
      paired_(paired) {
  // A fixed order makes every sum independent of the order of the table's rows.
  const auto order = [](const Run& run) { return std::tie(run.place, run.encoding, run.seed); };
  std::ranges::stable_sort(runs_, {}, order);
  for (const Run& run : runs_) {
    auto& cells = cells_.try_emplace(run.place, encodings_.size()).first->second;
    if (run.counts()) {
      cells[run.encoding].push_back(&run);
    }
  }
}

SweepNames Results::names() const {
  return {.encodings = encodings_,
          .sizes = levels_[Axis::size],
          .seq_lens = levels_[Axis::seq_len],
          .datasets = levels_[Axis::dataset],
          .budgets = levels_[Axis::budget]};
}

Results Results::rescored(const std::function<void(Run&)>& rescore) const {
  std::vector<Run> runs = runs_;
  for (Run& run : runs) {
    if (run.outcome == Outcome::done) {
      rescore(run);
      run.outcome = std::isfinite(run.loss) ? Outcome::done : Outcome::unfinished;
    }
  }
  return {levels_, encodings_, std::move(runs), paired_};
}

const Cell& Results::cell(const Place& place, std::size_t encoding) const {
  static const Cell kEmpty;
  const auto found = cells_.find(place);
  return found == cells_.end() ? kEmpty : found->second[encoding];
}

Cell Results::runs_at(const Place& place) const {
  Cell runs;
  for (std::size_t encoding = 0; encoding < encodings_.size(); ++encoding) {
    std::ranges::copy(cell(place, encoding), std::back_inserter(runs));
  }
  return runs;
}

std::vector<std::vector<Place>> Results::lines(Axis axis) const {
  std::map<std::array<std::size_t, kAxes.size()>, std::vector<Place>> grouped;
  for (const auto& [place, cells] : cells_) {
    Place others = place;
    others[axis] = 0;
    grouped[{others[Axis::dataset], others[Axis::seq_len], others[Axis::budget],
             others[Axis::size]}]
        .push_back(place);
  }
  std::vector<std::vector<Place>> found;
  found.reserve(grouped.size());
  for (auto& [others, line] : grouped) {
    found.push_back(std::move(line));
  }
  return found;
}

std::string Results::describe(const Place& place, Axis axis) const {
  return std::string(axis_word(axis)) + " " + level(place, axis);
}

std::string Results::describe_others(const Place& place, Axis axis) const {
  std::vector<std::string> parts;
  for (const Axis other : {Axis::dataset, Axis::seq_len, Axis::size, Axis::budget}) {
    if (other != axis && levels_[other].size() > 1) {
      parts.push_back(describe(place, other));
    }
  }
  return join(parts, ", ");
}

const char* outcome_name(Outcome outcome) {
  static constexpr std::array kNames = {"done", "diverged", "failed", "unfinished"};
  return kNames.at(static_cast<std::size_t>(outcome));
}

const char* axis_word(Axis axis) { return axis == Axis::seq_len ? "length" : axis_name(axis); }

std::vector<double> losses(const Cell& cell) {
  std::vector<double> found;
  for (const Run* run : cell) {
    if (run->outcome == Outcome::done) {
      found.push_back(run->loss);
    }
  }
  return found;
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
