#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "analysis/measure.h"
#include "launch/folder/decision_log.h"
#include "launch/folder/listed_run.h"

namespace posweep {

/// Whether a task's run can start.
struct Readiness {
  enum class Kind : std::uint8_t { ready, waiting, never };

  Kind kind = Kind::ready;
  bool certain = true;              // that it will run; else it has no row in any table
  std::span<const Task> waits_for;  // unfinished runs that could start now; valid until refresh()
};

/// Which tasks come to runs, and with what settings. A decision is made once, by the first job that
/// has its results, and after that only read. So no later edit of `eval` or `report`, and no
/// change to the rules, takes a finished run out of the tables.
class Decisions {
 public:
  /// A run's value: empty until it has finished, infinite if it diverged, NaN if it has none.
  using Result = std::function<std::optional<Metric>(const ListedRun& run, const Measure& measure)>;

  /// Without a `resolve`, it only reads the log.
  Decisions(const FolderPlan& plan, DecisionLog log, Result result, Resolver resolve)
      : plan_(plan),
        log_(std::move(log)),
        result_(std::move(result)),
        resolve_(std::move(resolve)) {}

  /// The answers stay the same until refresh(), even if a run finishes meanwhile.
  Readiness readiness(Task task);
  ListedRun run(Task task);
  /// The cell's trials, and then the seeds that it is certain to have.
  std::vector<ListedRun> runs_of(std::size_t cell);
  /// Empty while it is being tuned.
  const std::optional<Overrides>& choice(std::size_t cell) { return state_of(cell).choice; }
  /// Whether its choice rests on losses that were measured otherwise than they are now.
  bool was_tuned_under_another_eval(std::size_t cell);
  /// How many of its seeds, from the first on, the cell has so far.
  std::size_t seed_count(std::size_t cell);
  /// Grants each cell of `seeds: {min, max}` those of its seeds that have one of these ids.
  void keep_seeds(const std::set<std::string>& ids);
  /// Adds seeds as the releases of format 1 did, also to pairs that can get no verdict.
  void replay_format_1() { replays_format_1_ = true; }
  void refresh();

  const DecisionLog& log() const { return log_; }

 private:
  struct Seed {
    ListedRun run;
    std::size_t index = 0;  // in CellPlan::seeds
  };
  struct CellState {
    std::vector<ListedRun> trials;
    std::optional<Overrides> choice;
    std::string loss_key;
    std::vector<Task> waits_for;  // the trials that the choice needs next
    std::map<std::int64_t, Seed> seeds;
  };
  struct Grants {
    std::map<std::string, int> counts;  // as Decision::granted, the most of all decisions
    std::optional<int> next_at;         // the seeds that the next interim analysis takes, if any
    std::vector<Task> waits_for;
  };

  const CellState& state_of(std::size_t cell);
  // Each of these three is true if it has appended a decision, and must be called again.
  bool follow_search(std::size_t cell, CellState& state);
  bool take_choice(std::size_t cell, CellState& state);
  bool list_seeds(std::size_t cell, CellState& state);

  // These are in added_seeds.cpp.
  const Grants& grants();
  bool follow_interims(Grants& grants);
  std::string question(bool with_search_spaces);
  std::optional<Decision> analyse(int seeds, int more_seeds, std::vector<Task>& waits_for);
  const std::string& first_id(std::size_t cell);

  const FolderPlan& plan_;
  DecisionLog log_;
  Result result_;
  Resolver resolve_;
  std::map<std::size_t, CellState> cells_;
  std::optional<Grants> grants_;
  bool replays_format_1_ = false;
};

}  // namespace posweep
