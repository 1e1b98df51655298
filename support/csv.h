#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace posweep {

/// One line of RFC 4180 CSV, with its line feed. A cell that a spreadsheet would run as a formula
/// gets an apostrophe in front, which parse_csv takes off again.
std::string csv_line(const std::vector<std::string>& cells);

struct CsvRow {
  int line = 0;  // where the row starts, from 1
  std::vector<std::string> cells;
};

/// Accepts LF, CRLF and CR, and skips empty lines. An unclosed quote is an InputError.
std::vector<CsvRow> parse_csv(std::string_view text, const std::string& source_name,
                              char separator = ',');

}  // namespace posweep
