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

/// A point of the sweep's grid: for each axis, an index into its levels.
using GridPoint = ByAxis<std::size_t>;

inline constexpr std::array kMissingOutcomes = {Outcome::diverged, Outcome::failed,
                                                Outcome::unfinished, Outcome::unmeasured};

const char* outcome_name(Outcome outcome);

/// A row of the results table. A number that the table lacks is kUnknown.
struct Run {
  std::string id;
  GridPoint grid_point;
  std::size_t encoding = 0;
  std::string seed;
  std::string budget;  // This is set even if the budget is not an axis.
  std::string protocol;
  Outcome outcome = Outcome::done;
  bool selected = true;
  bool tuning = false;
  /// If another Measure is ranked, this holds its value. It is finite for a finished run.
  double loss = kUnknown;
  double rounding = 0;  // the step to which the table rounded that loss
  double lr = kUnknown;
  double params = kUnknown;
  double non_embedding_params = kUnknown;
  double tokens = kUnknown;
  double progress = kUnknown;  // in the unit of TableNotes::progress
  double flops = kUnknown;
  double epochs = kUnknown;
  double seconds = kUnknown;
  double core_seconds = kUnknown;
  double validation_loss = kUnknown;  // This stays the loss, whatever Measure is ranked.
  double bigram_loss = kUnknown;
  double inherited_tokens = 0;
  std::string options;         // The values of the encoding's tuned options, such as "base=1000".
  std::string search;          // The search space of its tuning, such as "lr: auto".
  bool challenged = false;     // Its cell was tuned again, to challenge a reversal.
  std::string cell_id;         // the same for runs that differ only in seed and tuned values
  std::string tuning_cell_id;  // The cell whose tuning chose those values.
  /// The numbers of seeds at which its cell had, or could have had, an interim analysis.
  std::vector<int> interims;

  /// Whether it enters tables and verdicts. Tuning runs do not.
  bool counts() const { return selected && !tuning; }
};

/// The runs of one encoding at one grid point, ordered by seed. Tuning runs are left out.
using Cell = std::vector<const Run*>;

/// How a table was read.
struct TableNotes {
  std::string columns;    // TableFile::columns_read(); empty for a sweep's own table
  std::string progress;   // the column that tells how far each run trained: tokens, or else theirs
  std::string size_unit;  // "FLOPs" or "tokens", where the sizes are no numbers of parameters
  bool has_variants = false;  // The rivals are meant to differ in more than their encodings.
  /// Whether the table marks tuning runs. If so, a cell that has none is known to be untuned.
  bool tells_tuning = false;
  Measure measure;
};

class Results {
 public:
  /// Each axis has at least one level; one that the table lacks is called "".
  Results(SweepNames names, std::vector<Run> runs, bool paired, TableNotes notes = {});
  // Cells point into the vector of runs. A move keeps those pointers valid, and a copy would not.
  Results(Results&&) = default;
  Results& operator=(Results&&) = default;

  const std::vector<std::string>& levels(Axis axis) const { return names_.levels[axis]; }
  const std::vector<std::string>& encodings() const { return names_.encodings; }
  const std::vector<Run>& runs() const { return runs_; }
  bool paired() const { return paired_; }
  const SweepNames& names() const { return names_; }
  const TableNotes& notes() const { return notes_; }
  const Measure& measure() const { return notes_.measure; }
  /// A copy in which each finished run has its value of another measure.
  Results rescored(const Measure& measure,
                   const std::function<std::optional<Metric>(const Run&)>& measured) const;

  bool has(const GridPoint& grid_point) const { return cells_.contains(grid_point); }
  const Cell& cell(const GridPoint& grid_point, std::size_t encoding) const;
  /// The tuning runs that chose this cell's values. They may be at another grid point, such as a
  /// smaller size.
  const Cell& trials(const GridPoint& grid_point, std::size_t encoding) const;
  /// Which of the cell's tuned values lie at an end of those tried: "0.03, the highest", or empty.
  std::string edge(const GridPoint& grid_point, std::size_t encoding) const;
  /// The cells of all encodings together.
  Cell runs_at(const GridPoint& grid_point) const;
  /// The grid points that have runs, grouped into slices in which only `axis` varies.
  std::vector<std::vector<GridPoint>> lines(Axis axis) const;

  const std::string& level(const GridPoint& grid_point, Axis axis) const {
    return levels(axis)[grid_point[axis]];
  }
  /// "size 10m", "length 512"
  std::string describe(const GridPoint& grid_point, Axis axis) const;
  /// "size 10m, dataset pile"
  std::string describe(const GridPoint& grid_point) const;
  /// The other axes that have several levels, as "dataset pile, length 512". May be empty.
  std::string describe_others(const GridPoint& grid_point, Axis axis) const;

 private:
  SweepNames names_;
  std::vector<Run> runs_;
  bool paired_;
  TableNotes notes_;
  std::map<GridPoint, std::vector<Cell>> cells_;
  std::map<std::pair<GridPoint, std::size_t>, Cell> trials_;
  std::map<std::pair<GridPoint, std::size_t>, std::string> edges_;
};

/// The losses of a cell's finished runs.
std::vector<double> losses(const Cell& cell);
double finished_mean(const Cell& cell, double Run::* member);
int count_of(const Cell& cell, Outcome outcome);
/// The evaluation protocol of a cell's finished runs, or nothing if they differ.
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
  bool is_variant = false;
};

/// The results that a planned sweep will have, without their values.
Results planned_results(const std::vector<PlannedCell>& cells);

}  // namespace posweep::analysis
