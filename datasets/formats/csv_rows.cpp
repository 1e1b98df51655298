#include "datasets/formats/csv_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "datasets/formats/text.h"
#include "datasets/utf8.h"
#include "support/errors.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::string_view kSeparators = ",\t;|";
constexpr char kOneColumn = '\n';  // as a separator
constexpr std::size_t kLongestRow = std::size_t{1} << 28U;

struct Dialect {
  char separator = kOneColumn;
  bool quotes = true;   // whether they enclose cells; else they are text
  bool padded = false;  // with spaces around cells
};

struct Row {
  std::vector<std::string> cells;
  std::size_t size = 0;  // with its line end
  bool ended = false;    // by a line end
  bool unclosed = false;
  bool text_after_quote = false;
  bool quote_in_bare_cell = false;

  /// Spreadsheets add empty cells at the end.
  std::size_t width() const {
    const auto last = std::find_if(cells.rbegin(), cells.rend(),
                                   [](const std::string& cell) { return !trim(cell).empty(); });
    return cells.rend() - last;
  }
};

/// Moves past the quoted cell that opens `rest`. Returns whether it is closed.
bool take_quoted(std::string_view& rest, std::string& cell) {
  while (true) {
    const std::size_t close = rest.find('"', 1);
    if (close == std::string::npos) {
      rest = {};
      return false;
    }
    cell += rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (!rest.starts_with('"')) {
      return true;
    }
    cell += '"';
  }
}

Row first_row(std::string_view text, const Dialect& dialect) {
  const auto ends_cell = [&](char c) { return c == dialect.separator || c == '\n' || c == '\r'; };
  Row row;
  std::string_view rest = text;
  for (bool more = true; more;) {
    std::string& cell = row.cells.emplace_back();
    rest.remove_prefix(dialect.padded ? std::min(rest.find_first_not_of(' '), rest.size()) : 0);
    const bool quoted = dialect.quotes && rest.starts_with('"');
    row.unclosed = quoted && !take_quoted(rest, cell);
    const std::string_view bare(rest.begin(), std::ranges::find_if(rest, ends_cell));
    if (quoted) {
      row.text_after_quote |= !trim(bare).empty();
    } else {
      cell = dialect.padded ? trim(bare) : bare;
      row.quote_in_bare_cell |= bare.find('"') != std::string::npos;
    }
    rest.remove_prefix(bare.size());
    row.ended = rest.starts_with('\n') || rest.starts_with('\r');
    more = !rest.empty() && !row.ended;
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest.size()));
  }
  row.size = text.size() - rest.size();
  return row;
}

/// Many programs write tabs between cells and quote nothing. Their quotes stand where one that
/// quotes would put none.
bool quotes_are_text(std::string_view head, const Dialect& dialect) {
  while (!head.empty()) {
    const Row row = first_row(head, dialect);
    if (row.text_after_quote || row.quote_in_bare_cell) {
      return true;
    }
    head.remove_prefix(row.size);
  }
  return false;
}

class CsvRows {
 public:
  CsvRows(Stream& stream, const ReadOptions& options) : stream_(stream), options_(options) {}

  void read(DocumentSink& sink) {
    const Row header = take_header();
    const std::size_t columns = header.width();
    const std::size_t text = column(header, options_.text_field, "text_field");
    std::optional<std::size_t> subset;
    if (!options_.subset_field.empty()) {
      subset = column(header, options_.subset_field, "subset_field");
    } else if (const auto pile = matches(header, kPileSubsetField); !pile.empty()) {
      subset = pile.front();
    }
    while (!sink.full() && !stream_.peek(1).empty()) {
      Row row = peek_row();
      // Where files were joined, the header comes again.
      if (row.width() > 0 && (columns == 1 || row.cells != header.cells)) {
        check(row, columns);
        crlf_to_lf(row.cells[text]);
        sink.count_replaced(repair_utf8(row.cells[text]) +
                            (subset ? repair_utf8(row.cells[*subset]) : 0));
        add_document(row.cells[text], subset ? trim(row.cells[*subset]) : "", options_, sink);
      }
      skip(row.size);
    }
  }

 private:
  /// The columns of exactly this name, or else those that differ from it only in case.
  static std::vector<std::size_t> matches(const Row& header, std::string_view name) {
    std::vector<std::size_t> exact;
    std::vector<std::size_t> close;
    for (std::size_t index = 0; index < header.width(); ++index) {
      const std::string_view cell = trim(header.cells[index]);
      if (cell.size() == name.size() && lowercase(cell) == lowercase(name)) {
        (cell == name ? exact : close).push_back(index);
      }
    }
    return exact.empty() ? close : exact;
  }

  std::size_t column(const Row& header, const std::string& name, const char* key) const {
    const std::vector<std::size_t> found = matches(header, name);
    if (found.size() > 1) {
      stream_.reject(fmt::format("two columns are named {}; rename one", quote(name)));
    }
    if (found.empty()) {
      constexpr std::size_t kMaxListed = 20;
      std::vector<std::string> names;
      for (std::size_t index = 0; index < std::min(header.width(), kMaxListed); ++index) {
        names.push_back(quote(trim(header.cells[index])));
      }
      stream_.reject(
          fmt::format("the header has no column {}; set {} to one of: {}; or set format: text to "
                      "take the file whole",
                      quote(name), key, join(names, ", ")));
    }
    return found.front();
  }

  /// The first row that names the text's column and is wider than any title above it. If there is
  /// none, the widest.
  Row take_header() {
    constexpr int kMaxTitleRows = 20;
    const std::string_view head = stream_.peek().substr(0, Stream::kBlock);
    Row widest;
    std::size_t start = 0;
    for (int rows = 0; rows <= kMaxTitleRows && start < head.size(); ++rows) {
      const std::string_view rest = head.substr(start);
      const Row row = widest_row(rest);
      start += row.size;
      if (row.width() <= widest.width()) {
        continue;
      }
      widest = row;
      if (!matches(row, options_.text_field).empty()) {
        dialect_.padded = first_row(rest, {dialect_.separator}).cells != row.cells;
        dialect_.quotes = dialect_.separator != '\t' || !quotes_are_text(rest, dialect_);
        skip(start);
        break;
      }
    }
    return widest;
  }

  /// Sets the separator to the one that gives the most cells.
  Row widest_row(std::string_view text) {
    dialect_ = {.padded = true};
    Row widest = first_row(text, dialect_);
    for (const char separator : kSeparators) {
      const Dialect tried{.separator = separator, .padded = true};
      if (Row row = first_row(text, tried); row.cells.size() > widest.cells.size()) {
        widest = std::move(row);
        dialect_ = tried;
      }
    }
    return widest;
  }

  Row peek_row() {
    for (std::size_t wanted = 1;;) {
      const std::string_view bytes = stream_.peek(wanted);
      Row row = first_row(bytes, dialect_);
      // At the buffer's end, the LF of a CRLF may be still to come.
      if ((row.ended && row.size < bytes.size()) || bytes.size() < wanted) {
        return row;
      }
      if (bytes.size() > kLongestRow) {
        reject(fmt::format("the row is longer than {}; is a quote never closed?",
                           human_bytes(kLongestRow)));
      }
      wanted = std::min(2 * bytes.size(), kLongestRow + 1);
    }
  }

  void skip(std::size_t size) {
    const std::string_view bytes = stream_.peek(1).substr(0, size);
    line_ += std::ranges::count(bytes, '\n') + (bytes.ends_with('\r') ? 1 : 0);
    stream_.skip(size);
  }

  void check(const Row& row, std::size_t columns) const {
    if (row.unclosed) {
      reject("a quoted cell of this row is never closed; is the file truncated?");
    }
    if (row.text_after_quote) {
      reject("a quoted cell goes on after its closing quote; a quote within one is written \"\"");
    }
    if (row.cells.size() < columns || row.width() > columns) {
      reject(
          fmt::format("the row has {} cells, but the header has {}; a cell that holds the "
                      "separator or a line end must stand in double quotes",
                      row.cells.size(), columns));
    }
  }

  [[noreturn]] void reject(const std::string& problem) const {
    throw InputError(Location{fmt::format("{}:{}", stream_.name(), line_)}, problem);
  }

  Stream& stream_;
  const ReadOptions& options_;
  Dialect dialect_;
  std::int64_t line_ = 1;
};

}  // namespace

bool is_csv_header(std::string_view line, std::string_view text_field) {
  return std::ranges::any_of(kSeparators, [&](char separator) {
    const std::vector<std::string> cells = first_row(line, {separator}).cells;
    // Prose has a space after its commas.
    return cells.size() > 1 && std::ranges::count(cells, text_field) > 0 &&
           std::ranges::none_of(cells, [](const auto& cell) { return cell.starts_with(' '); });
  });
}

void read_csv_rows(Stream& stream, const ReadOptions& options, DocumentSink& sink) {
  CsvRows(stream, options).read(sink);
}

}  // namespace posweep
