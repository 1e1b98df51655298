#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "analysis/measure.h"
#include "launch/folder/run_list.h"

namespace posweep {

struct Decision {
  enum class Kind : std::uint8_t { run, wait, skip };

  Kind kind = Kind::run;
  bool certain = true;              // that it will run; else it has no row in any table
  std::set<std::size_t> waits_for;  // unfinished runs that could start now
  bool parent_diverged = false;
  std::optional<ListedRun> run;  // with its settings, where they differ from the list's
};

/// Which of the listed runs are trained, and with what rate, options and parent. It reads only
/// finished runs, so all jobs agree, and an answer other than `wait` is final.
class Decisions {
 public:
  /// A run's value: empty until it has finished, infinite if it diverged, NaN if it has none.
  using Result = std::function<std::optional<Metric>(std::size_t index, const Measure& measure)>;
  using Folder = std::function<std::string(const ListedRun& run)>;

  Decisions(const RunList& runs, Result result, Folder folder)
      : runs_(runs), result_(std::move(result)), folder_(std::move(folder)) {}

  /// The same, until refresh(), even if a run finishes meanwhile.
  const Decision& of(std::size_t index);
  const ListedRun& run(std::size_t index);
  /// Empty while its cell is being tuned, or if it is not.
  std::optional<analysis::Setting> choice_for(const CellRule& rule);
  void refresh();

 private:
  struct Tuning {
    analysis::SearchState state;
    std::set<std::size_t> waits_for;
  };
  /// The cells that get the seeds of one look, unless it waits.
  struct Look {
    std::set<std::size_t> cells;
    std::set<std::size_t> waits_for;
  };

  const Tuning& tuning(std::size_t cell);
  const Look& look(std::size_t number, const CellRule& rule);
  Look take_look(std::size_t number, const CellRule& rule);
  Decision decide_trial(std::size_t index, const analysis::Trial& trial) const;
  Decision decide_seed(std::size_t index);
  /// Empty, with the reasons added to `waits_for`, until it has finished.
  std::optional<Metric> result(std::size_t index, const Measure& measure,
                               std::set<std::size_t>& waits_for);
  ListedRun placed(ListedRun run) const;

  const RunList& runs_;
  Result result_;
  Folder folder_;
  std::map<std::size_t, Decision> decisions_;
  std::map<std::size_t, Tuning> tunings_;
  std::map<std::size_t, Look> looks_;
};

/// The runs without which this one cannot be decided: its trials and its parent. A further seed
/// also needs its rivals' results, but nobody need train those for its sake.
std::vector<std::size_t> needs_of(const RunList& runs, std::size_t index);

/// By run, a number above that of every run that it can wait for, except its cell's later trials.
std::vector<int> waves_of(const RunList& runs);

}  // namespace posweep
