#pragma once

#include <string>
#include <vector>

#include "analysis/tables/results.h"

namespace posweep::analysis {

/// A run with its names still as text.
struct Row {
  Run run;
  ByAxis<std::string> levels;
  std::string encoding;  // the rival's name, which may be from the column `variant`
  std::string variant;
  const CsvRow* source = nullptr;
};

struct Rows {
  std::vector<Row> rows;  // they refer to the table
  std::string progress;   // the column that tells how long a run trained
  bool has_variants = false;
};

/// Reads each row's cells. A table that lacks a required column is an InputError.
Rows read_rows(const TableFile& table, Origin origin);

}  // namespace posweep::analysis
