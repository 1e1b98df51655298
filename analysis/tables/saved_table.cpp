#include "analysis/tables/saved_table.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>

#include "analysis/tables/cells.h"
#include "analysis/tables/columns.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

constexpr std::size_t kMaxTitleRows = 50;
constexpr std::size_t kMaxColumns = 16'384;  // as in a spreadsheet
constexpr std::size_t kMaxCells = 50'000'000;

std::string read_text(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  if (bytes.find('\0') != std::string::npos ||
      utf8proc_decompose(data, std::ssize(bytes), nullptr, 0, UTF8PROC_STABLE) < 0) {
    throw InputError({path.string()}, "this is not text in UTF-8; save the table as CSV in UTF-8");
  }
  return bytes.starts_with("\xEF\xBB\xBF") ? bytes.substr(3) : bytes;
}

bool is_blank(const CsvRow& row) { return std::ranges::all_of(row.cells, &std::string::empty); }

struct Layout {
  std::vector<CsvRow> rows;  // from the header on
  std::pair<std::size_t, std::size_t> score;
};

/// Parses the text with one separator. The header is the row near the top with the most known
/// column names; among equals, it is the one with the most cells.
Layout layout_with(char separator, const std::string& text, const std::string& name,
                   const std::set<std::string>& known) {
  Layout layout{.rows = parse_csv(text, name, separator)};
  for (CsvRow& row : layout.rows) {
    std::ranges::transform(row.cells, row.cells.begin(), clean_cell);
  }
  std::erase_if(layout.rows, is_blank);
  std::ptrdiff_t header = 0;
  for (std::size_t i = 0; i < std::min(layout.rows.size(), kMaxTitleRows); ++i) {
    std::pair<std::size_t, std::size_t> score;
    for (const std::string& cell : layout.rows[i].cells) {
      score.first += known.count(key_of(cell));
      score.second += cell.empty() ? 0 : 1;
    }
    if (score > layout.score) {
      layout.score = score;
      header = static_cast<std::ptrdiff_t>(i);
    }
  }
  layout.rows.erase(layout.rows.begin(), layout.rows.begin() + header);
  return layout;
}

std::vector<CsvRow> rows_from_header(const std::string& text, const std::string& name,
                                     const std::set<std::string>& known) {
  Layout best;
  std::exception_ptr first_fault;
  for (const char separator : {',', ';', '\t'}) {
    try {
      Layout layout = layout_with(separator, text, name, known);
      if (layout.score > best.score) {
        best = std::move(layout);
      }
    } catch (const InputError&) {
      // Quotes that are unbalanced under one separator may be fine under the right one.
      first_fault = first_fault ? first_fault : std::current_exception();
    }
  }
  if (first_fault && best.score.second < 2) {
    std::rethrow_exception(first_fault);
  }
  if (best.rows.empty()) {
    throw InputError({name}, "the table is empty");
  }
  return std::move(best.rows);
}

}  // namespace

std::string clean_cell(std::string cell) {
  // No-break spaces, and the byte order mark of a file that was joined to another.
  for (const std::string_view blank : {"\u00A0", "\u202F", "\uFEFF", "\r"}) {
    for (auto at = cell.find(blank); at != std::string::npos; at = cell.find(blank, at)) {
      cell.replace(at, blank.size(), " ");
    }
  }
  return printable(trim(cell));
}

SavedTable read_saved_table(const std::filesystem::path& path, const std::set<std::string>& known) {
  const std::string name = path.string();
  if (!std::filesystem::exists(path) || std::filesystem::is_directory(path)) {
    throw InputError({name}, "there is no such file");
  }
  std::vector<CsvRow> rows = rows_from_header(read_text(path), name, known);
  const CsvRow header = rows[0];
  if (header.cells.size() > kMaxColumns || header.cells.size() * rows.size() > kMaxCells) {
    throw InputError(
        {name, header.line},
        fmt::format("this table has {} columns and {} rows, but at most {} columns and "
                    "{} cells are read; export only the columns that matter",
                    header.cells.size(), rows.size(), kMaxColumns, kMaxCells));
  }
  // Tables that were joined with `cat` repeat their header.
  std::erase_if(rows, [&](const CsvRow& row) { return row.cells == header.cells; });
  for (CsvRow& row : rows) {
    while (row.cells.size() > header.cells.size() && row.cells.back().empty()) {
      row.cells.pop_back();
    }
    if (row.cells.size() > header.cells.size()) {
      throw InputError({name, row.line},
                       fmt::format("this row has {} cells, but the header on line {} has {}; put "
                                   "quotes around a cell that holds the separator",
                                   row.cells.size(), header.line, header.cells.size()));
    }
    row.cells.resize(header.cells.size());
  }
  return {.header = header, .rows = std::move(rows)};
}

}  // namespace posweep::analysis
