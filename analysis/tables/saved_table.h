#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "support/csv.h"

namespace posweep::analysis {

/// The cells of a table as a spreadsheet or a script saved it. Each row is as wide as the header.
struct SavedTable {
  CsvRow header;
  std::vector<CsvRow> rows;
};

/// Finds the separator and the header row by the `known` column names, as key_of() spells them.
SavedTable read_saved_table(const std::filesystem::path& path, const std::set<std::string>& known);

/// Trimmed and printable, as every cell of a SavedTable is.
std::string clean_cell(std::string cell);

}  // namespace posweep::analysis
