#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report_options.h"
#include "analysis/tables/columns.h"
#include "analysis/tables/table_file.h"

namespace posweep::analysis {

inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// For each axis, an index into its levels.
using Place = ByAxis<std::size_t>;

inline constexpr std::array kMissingOutcomes = {Outcome::diverged, Outcome::failed,
                                                Outcome::unfinished, Outcome::unmeasured};

const char* outcome_name(Outcome outcome);

/// A row of the results table. A number that the table lacks is kUnknown.
struct Run {
  std::string id;
  Place place;
  std::size_t encoding = 0;
  std::string seed;
  std::string budget;  // also where the budget is no axis
  std::string protocol;
  Outcome outcome = Outcome::done;
  bool selected = true;
  bool tuning = false;
  double loss = kUnknown;  // or the value of another Measure; finite where done
  double rounding = 0;     // the step to which the table rounded that loss
  double lr = kUnknown;
  double params = kUnknown;
  double non_embedding_params = kUnknown;
  double tokens = kUnknown;
  double progress = kUnknown;  // in the unit of TableNotes::progress
  double flops = kUnknown;
  double epochs = kUnknown;
  double seconds = kUnknown;
  double core_seconds = kUnknown;
  double validation_loss = kUnknown;  // whatever the Measure
  double bigram_loss = kUnknown;
  double inherited_tokens = 0;
  std::string options;         // those of its encoding that are tuned: "base=1000"
  std::string search;          // what its tuning could choose from: "lr: auto"
  std::string cell_id;         // the same for runs that differ only in seed and tuned values
  std::string tuning_cell_id;  // whose tuning chose those values
  std::vector<int> looks;      // the numbers of seeds at which its cell could have stopped

  /// `flops` leave out the tokens that another run trained on for this one.
  double flops_per_token() const { return flops / (tokens - inherited_tokens); }
  /// Whether it belongs in tables and verdicts.
  bool counts() const { return selected && !tuning; }
};

/// The runs that count of one encoding at one place, ordered by seed.
using Cell = std::vector<const Run*>;

/// How a table was read.
struct TableNotes {
  std::string columns;   // TableFile::columns_read(); empty for a sweep's own table
  std::string progress;  // the column that tells how far each run trained: tokens, or else theirs
  std::vector<std::string> doubts;
  bool tells_tuning = false;  // so that a cell without tuning runs is known to be untuned
  Measure measure;
};

class Results {
 public:
  /// Each axis has at least one level; one that the table lacks is called "".
  Results(SweepNames names, std::vector<Run> runs, bool paired, TableNotes notes = {});
  // Cells point into the runs, which a move keeps in place.
  Results(Results&&) = default;
  Results& operator=(Results&&) = default;

  const std::vector<std::string>& levels(Axis axis) const { return names_.levels[axis]; }
  const std::vector<std::string>& encodings() const { return names_.encodings; }
  const std::vector<Run>& runs() const { return runs_; }
  bool paired() const { return paired_; }
  const SweepNames& names() const { return names_; }
  const TableNotes& notes() const { return notes_; }
  const Measure& measure() const { return notes_.measure; }
  /// A copy with each finished run's value of another measure.
  Results rescored(const Measure& measure,
                   const std::function<std::optional<Metric>(const Run&)>& measured) const;

  bool has(const Place& place) const { return cells_.contains(place); }
  const Cell& cell(const Place& place, std::size_t encoding) const;
  /// The runs that do not count, which chose that cell's tuned values. They may lie elsewhere.
  const Cell& trials(const Place& place, std::size_t encoding) const;
  /// The cells of all encodings together.
  Cell runs_at(const Place& place) const;
  /// The places that have runs, in lines along `axis`.
  std::vector<std::vector<Place>> lines(Axis axis) const;

  const std::string& level(const Place& place, Axis axis) const {
    return levels(axis)[place[axis]];
  }
  /// "size 10m", "length 512"
  std::string describe(const Place& place, Axis axis) const;
  /// "size 10m, dataset pile"
  std::string describe(const Place& place) const;
  /// The other axes that have several levels, as "dataset pile, length 512". May be empty.
  std::string describe_others(const Place& place, Axis axis) const;

 private:
  SweepNames names_;
  std::vector<Run> runs_;
  bool paired_;
  TableNotes notes_;
  std::map<Place, std::vector<Cell>> cells_;
  std::map<std::pair<Place, std::size_t>, Cell> trials_;
};

/// The losses of a cell's finished runs.
std::vector<double> losses(const Cell& cell);
int count_of(const Cell& cell, Outcome outcome);
/// The protocol that all its finished runs share; nothing where they differ.
std::optional<std::string_view> protocol_of(const Cell& cell);

enum class Origin : std::uint8_t {
  sweep,         // paired, and in the order of its sweep file
  paired_table,  // in any order
  table,
};

Results read_results(const TableFile& table, Origin origin);

/// The runs of a sweep that differ only in seed, before any has started.
struct PlannedCell {
  ByAxis<std::string> levels;
  std::string encoding;
  Run run;                // what is known of each beforehand
  std::size_t seeds = 0;  // without a tuning seed
};

/// The grid as the report will find it in that sweep's table.
Results planned_results(const std::vector<PlannedCell>& cells);

}  // namespace posweep::analysis
