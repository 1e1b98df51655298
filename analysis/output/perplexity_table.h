#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/findings.h"

namespace posweep::analysis {

/// Cells of text under a header row.
using Grid = std::vector<std::vector<std::string>>;

/// A table of the report. One that has only its header is left out.
struct Table {
  std::string caption;
  Grid grid;
  std::size_t text_columns = 1;                        // the rest hold numbers
  std::set<std::pair<std::size_t, std::size_t>> bold;  // by row and column
};

/// Every encoding, best first by its mean at the last grid point. Earlier points break ties.
std::vector<std::size_t> best_first(const Results& results, const std::vector<GridPoint>& line);

/// Every slice of the grid along the headline's axis, starting with the headline's own.
std::vector<std::vector<GridPoint>> headline_first(const Findings& findings);

/// "4.123 ± 0.012", or the mean alone for one value.
std::string mean_and_std_dev(const std::vector<double>& values);

/// Appends a column with each encoding's mean and standard deviation at one grid point, as a
/// perplexity if the measure is a loss. An entry also counts the runs that have no value. The best
/// is bold.
void add_column(Table& table, const std::string& name, const Results& results,
                const GridPoint& grid_point, const std::vector<std::size_t>& rows);

/// A table with a row for each encoding, and such a column for each grid point of the slice.
Table perplexity_table(const Results& results, const std::vector<GridPoint>& line, Axis axis);

}  // namespace posweep::analysis
