#include "datasets/formats/csv_header.h"

#include <algorithm>
#include <string>
#include <vector>

namespace posweep {
namespace {

/// The cells up to the first line end, without the quotes around them.
std::vector<std::string_view> cells_of(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  while (true) {
    // A doubled quote closes the cell and opens it again.
    std::size_t quoted = 0;
    while (line.substr(quoted).starts_with('"')) {
      const std::size_t close = line.find('"', quoted + 1);
      if (close == std::string::npos) {
        // The cell goes on in the next line. It counts up to its last doubled quote, if any.
        cells.push_back(line.substr(1, quoted > 0 ? quoted - 1 : 0));
        return cells;
      }
      quoted = close + 1;
    }
    const std::size_t end = line.find_first_of(std::string{separator, '\r'}, quoted);
    cells.push_back(quoted > 0 ? line.substr(1, quoted - 2) : line.substr(0, end));
    if (end == std::string::npos || line[end] == '\r') {
      return cells;
    }
    line.remove_prefix(end + 1);
  }
}

}  // namespace

bool is_csv_header(std::string_view line, std::string_view text_field) {
  return std::ranges::any_of(std::string_view(",\t;|"), [&](char separator) {
    const std::vector<std::string_view> cells = cells_of(line, separator);
    // Prose has a space after its commas.
    return cells.size() > 1 && std::ranges::count(cells, text_field) > 0 &&
           std::ranges::none_of(cells, [](std::string_view cell) { return cell.starts_with(' '); });
  });
}

}  // namespace posweep
