#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "analysis/tables/results.h"
#include "launch/folder/search_round.h"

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
  /// Without a `resolve`, it only reads the log.
  Decisions(const FolderPlan& plan, DecisionLog log, RunResult result, Resolver resolve);

  /// The answers stay the same until refresh(), even if a run finishes meanwhile.
  Readiness readiness(Task task);
  ListedRun run(Task task);
  /// The cell's trials, any seeds that a challenge replaced, and the seeds that it is certain to
  /// have.
  std::vector<ListedRun> runs_of(std::size_t cell);
  /// Empty while it is being tuned.
  const std::optional<Overrides>& choice(std::size_t cell) { return state_of(cell).choice; }
  /// Whether it has been tuned again, to the end.
  bool was_challenged(std::size_t cell);
  /// Whether its choice rests on losses that were measured otherwise than they are now.
  bool was_tuned_under_another_eval(std::size_t cell);
  /// How many of its seeds, from the first on, the cell has so far.
  std::size_t seed_count(std::size_t cell);
  /// Grants each cell of `seeds: {min, max}` those of its seeds that have one of these ids.
  void keep_seeds(const std::set<std::string>& ids);
  /// Stores that no more seeds are needed, as an earlier release has found.
  void end_interims();
  void refresh();

  const DecisionLog& log() const { return log_; }

 private:
  struct Seed {
    ListedRun run;
    std::size_t index = 0;  // in CellPlan::seeds
  };
  struct CellState {
    std::vector<ListedRun> trials;
    Overrides speed;
    std::optional<Overrides> tuned;   // before any challenge, which is what other cells take
    std::optional<Overrides> choice;  // that its seeds have, with the speed
    std::string challenge_key;
    bool challenged = false;
    std::optional<Task::Kind> open;  // the kind of trial that it is still at
    std::vector<ListedRun> replaced;
    std::string loss_key;
    std::vector<Task> waits_for;  // the trials that the choice needs next
    std::map<std::int64_t, Seed> seeds;
  };
  struct Grants {
    std::map<std::string, int> counts;  // as Decision::granted, the most of all decisions
    std::set<std::string> challenges;
    std::optional<int> next_at;  // the seeds that the next interim analysis takes, if any
    std::vector<Task> waits_for;
  };

  const CellState& state_of(std::size_t cell);
  /// Goes through the log `key`, deciding each round that is due. Gives its choice once it has one.
  std::optional<Overrides> follow(std::size_t cell, Task::Kind kind, const std::string& key,
                                  CellState& state);
  void choose(std::size_t cell, CellState& state);
  void challenge(std::size_t cell, CellState& state);
  Readiness trial_readiness(Task task);
  // Each of these two is true if it has appended a decision, and must be called again.
  bool take_choice(std::size_t cell, CellState& state);
  bool list_seeds(std::size_t cell, CellState& state);

  // These are in added_seeds.cpp.
  const Grants& grants();
  bool follow_interims(Grants& grants);
  std::string question();
  /// Adds the cell's first seeds to `rows`, or else to `unfinished` what they wait for.
  bool add_rows(std::size_t cell, int seeds, const analysis::Run& names, const Measure& measure,
                std::vector<analysis::Run>& rows, Tasks& unfinished);
  std::optional<Decision> analyse(int seeds, int more_seeds, std::vector<Task>& waits_for);
  const std::string& first_id(std::size_t cell);

  const FolderPlan& plan_;
  DecisionLog log_;
  RunResult result_;
  Resolver resolve_;
  std::map<std::size_t, CellState> cells_;
  std::optional<Grants> grants_;
  bool has_bayesian_cells_;
};

}  // namespace posweep
