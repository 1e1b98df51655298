#include "support/csv.h"

#include <algorithm>

#include "support/errors.h"
#include "support/numbers.h"

namespace posweep {
namespace {

/// True if a spreadsheet would run `cell` as a formula. Leading apostrophes are skipped, so that a
/// cell such as '=x gets one more and is read back unchanged.
bool needs_guard(std::string_view cell) {
  const auto first = cell.find_first_not_of('\'');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(cell[first]) != std::string_view::npos &&
         !parse_exact(cell.substr(first));
}

class CsvParser {
 public:
  CsvParser(std::string_view text, std::string source, char separator)
      : rest_(text), source_(std::move(source)), separator_(separator) {}

  std::vector<CsvRow> rows() {
    std::vector<CsvRow> found;
    while (!rest_.empty()) {
      if (skip_line_end()) {
        continue;
      }
      CsvRow& row = found.emplace_back(CsvRow{line_, {}});
      row.cells.push_back(cell());
      while (rest_.starts_with(separator_)) {
        rest_.remove_prefix(1);
        row.cells.push_back(cell());
      }
    }
    return found;
  }

 private:
  bool skip_line_end() {
    if (!rest_.starts_with('\n') && !rest_.starts_with('\r')) {
      return false;
    }
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    ++line_;
    return true;
  }

  std::string quoted_part() {
    const int first_line = line_;
    std::string text;
    for (bool first = true; rest_.starts_with('"'); first = false) {
      const auto close = rest_.find('"', 1);
      if (close == std::string_view::npos) {
        throw InputError({source_, first_line}, "a quoted cell starts here and is never closed");
      }
      text += first ? "" : "\"";
      text += rest_.substr(1, close - 1);
      rest_.remove_prefix(close + 1);
    }
    line_ += static_cast<int>(std::ranges::count(text, '\n'));
    return text;
  }

  std::string cell() {
    const auto opening = rest_.find_first_not_of(' ');
    if (opening != std::string_view::npos && rest_[opening] == '"') {
      rest_.remove_prefix(opening);
    }
    std::string text = quoted_part();
    while (!rest_.empty() && rest_[0] != separator_ && rest_[0] != '\n' && rest_[0] != '\r') {
      text += rest_[0];
      rest_.remove_prefix(1);
    }
    return text.starts_with('\'') && needs_guard(text) ? text.substr(1) : text;
  }

  std::string_view rest_;
  std::string source_;
  char separator_;
  int line_ = 1;
};

}  // namespace

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    const bool quoted = cell.find_first_of(",;\"\t\r\n") != std::string::npos ||
                        (cell.empty() && cells.size() == 1);
    line += &cell == cells.data() ? "" : ",";
    line += quoted ? "\"" : "";
    line += needs_guard(cell) ? "'" : "";
    for (const char c : cell) {
      line.append(c == '"' ? 2 : 1, c);
    }
    line += quoted ? "\"" : "";
  }
  return line + '\n';
}

std::vector<CsvRow> parse_csv(std::string_view text, const std::string& source_name,
                              char separator) {
  return CsvParser(text, source_name, separator).rows();
}

}  // namespace posweep
