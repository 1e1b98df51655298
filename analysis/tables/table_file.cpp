#include "analysis/tables/table_file.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>

#include "analysis/axis.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::size_t kMaxTitleRows = 50;

std::vector<std::string> our_columns() {
  std::vector<std::string> columns = {"run_id"};
  std::ranges::transform(kColumnAxes, std::back_inserter(columns), axis_name);
  columns.insert(
      columns.end(),
      {"encoding", "seed", "lr", "selected", "tuning", "params", "non_embedding_params", "status",
       "protocol", "tokens", "perplexity", "loss", "seconds", "flops", "epochs", "core_seconds"});
  return columns;
}

std::string read_text(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  if (bytes.find('\0') != std::string::npos ||
      utf8proc_decompose(data, std::ssize(bytes), nullptr, 0, UTF8PROC_STABLE) < 0) {
    throw InputError({path.string()}, "this is not text in UTF-8; save the table as CSV in UTF-8");
  }
  return bytes.starts_with("\xEF\xBB\xBF") ? bytes.substr(3) : bytes;
}

std::string clean_cell(std::string cell) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (auto at = cell.find(kNoBreakSpace); at != std::string::npos; at = cell.find(kNoBreakSpace)) {
    cell.replace(at, kNoBreakSpace.size(), " ");
  }
  return std::string(trim(cell));
}

/// "Seq Len", "seq-len" and "SeqLen" are all the column seq_len.
std::string key_of(std::string_view name) {
  std::string key = lowercase(clean_cell(std::string(name)));
  std::erase_if(key, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  return key;
}

std::pair<std::string, std::string> sides(const std::string& flag, const std::string& text,
                                          std::string_view form) {
  const auto equals = text.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw InputError(fmt::format("{} takes {}, but got {}", flag, form, quote(text)));
  }
  return {clean_cell(text.substr(0, equals)), clean_cell(text.substr(equals + 1))};
}

bool is_blank(const CsvRow& row) { return std::ranges::all_of(row.cells, &std::string::empty); }

struct Layout {
  std::vector<CsvRow> rows;  // from the header on
  std::pair<std::size_t, std::size_t> score;
};

/// The header is the row near the top that names the most columns we know, then has the most cells.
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
                                     const TableSelection& selection) {
  std::set<std::string> known;
  std::ranges::transform(our_columns(), std::inserter(known, known.end()), key_of);
  for (const std::string& column : selection.columns) {
    known.insert(key_of(sides("--column", column, "OURS=THEIRS").second));
  }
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

/// "1,024", "1.024.000" or "1 300M" without its separators. A single point stays a decimal point.
std::string ungrouped(std::string_view text) {
  const std::size_t end = text.find_last_of("0123456789") + 1;
  for (const char separator : {',', '.', ' ', '\''}) {
    const std::vector<std::string> groups = split(text.substr(0, end), separator);
    const auto is_group = [&](const std::string& group) {
      return group.find_first_not_of("0123456789") == std::string::npos &&
             (&group == groups.data() ? !group.empty() && group.size() <= 3 && group[0] != '0'
                                      : group.size() == 3);
    };
    if (groups.size() > (separator == '.' ? 2U : 1U) && std::ranges::all_of(groups, is_group)) {
      return join(groups, "") + std::string(text.substr(end));
    }
  }
  return std::string(text);
}

bool only_mark(std::string_view text, char mark) {
  return text.find(mark) != std::string::npos &&
         text.find(mark == '.' ? ',' : '.') == std::string::npos;
}

/// Of a comma and a point together, the later is the decimal mark.
std::string with_decimal_point(std::string text) {
  const auto comma = text.rfind(',');
  const auto point = text.rfind('.');
  if (comma != std::string::npos && point != std::string::npos) {
    std::erase(text, comma < point ? ',' : '.');
  }
  std::ranges::replace(text, ',', '.');
  return text;
}

}  // namespace

std::string plain_label(const std::string& label) {
  const std::string plain = with_decimal_point(ungrouped(label));
  return parse_number(plain) ? plain : label;
}

std::optional<double> label_value(std::string_view label) {
  const auto value_of = [](std::string_view text) {
    return parse_number(plain_label(std::string(text)));
  };
  std::string joined(label);
  std::erase(joined, ' ');
  const auto whole = value_of(joined);
  return whole ? whole : value_of(label.substr(0, label.find(' ')));
}

TableFile::TableFile(const std::filesystem::path& path, const TableSelection& selection)
    : name_(path.string()) {
  if (!std::filesystem::exists(path) || std::filesystem::is_directory(path)) {
    throw InputError({name_}, "there is no such file");
  }
  rows_ = rows_from_header(read_text(path), name_, selection);
  header_line_ = rows_[0].line;
  header_ = rows_[0].cells;
  std::ranges::transform(header_, std::back_inserter(keys_), key_of);
  // Tables that were joined with `cat` repeat their header.
  std::erase_if(rows_, [&](const CsvRow& row) { return row.cells == header_; });
  for (CsvRow& row : rows_) {
    while (row.cells.size() > header_.size() && row.cells.back().empty()) {
      row.cells.pop_back();
    }
    if (row.cells.size() > header_.size()) {
      throw InputError({name_, row.line},
                       fmt::format("this row has {} cells, but the header on line {} has {}; put "
                                   "quotes around a cell that holds the separator",
                                   row.cells.size(), header_line_, header_.size()));
    }
    row.cells.resize(header_.size());
  }
  rename(selection.columns);
  select(selection.where);
  line_with_point_.resize(header_.size());
  for (const CsvRow& row : rows_ | std::views::reverse) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      line_with_point_[i] = only_mark(row.cells[i], '.') ? row.line : line_with_point_[i];
    }
  }
}

std::optional<std::size_t> TableFile::column(std::string_view ours) const {
  const std::string key = key_of(ours);
  if (std::ranges::count(keys_, key) > 1) {
    throw InputError({name_, header_line_},
                     fmt::format("two columns are called {}; rename one", quote(ours)));
  }
  const auto found = std::ranges::find(keys_, key);
  return found == keys_.end() ? std::nullopt : std::optional<std::size_t>(found - keys_.begin());
}

void TableFile::rename(const std::vector<std::string>& columns) {
  std::map<std::size_t, std::string> renamed;
  for (const std::string& text : columns) {
    const auto [ours, theirs] = sides("--column", text, "OURS=THEIRS");
    if (std::ranges::count(our_columns(), key_of(ours), key_of) == 0) {
      throw InputError(fmt::format("--column {}: {} is not one of posweep's columns; {}", text,
                                   quote(ours), suggest(ours, our_columns())));
    }
    const auto index = column(theirs);
    if (!index) {
      throw InputError({name_, header_line_},
                       fmt::format("--column {}: the table has no column {}; {}", text,
                                   quote(theirs), suggest(theirs, header_)));
    }
    if (!renamed.emplace(*index, key_of(ours)).second) {
      throw InputError(fmt::format("--column names {} twice", quote(theirs)));
    }
  }
  for (const auto& [index, key] : renamed) {
    std::ranges::replace(keys_, key, std::string());
    if (key == "perplexity") {  // a column called loss would win over it
      std::ranges::replace(keys_, std::string("loss"), std::string());
    }
  }
  for (const auto& [index, key] : renamed) {
    keys_[index] = key;
  }
}

void TableFile::select(const std::vector<std::string>& where) {
  std::map<std::size_t, std::vector<std::string>> wanted;
  for (const std::string& text : where) {
    const auto [name, value] = sides("--where", text, "COLUMN=VALUE");
    const auto written = std::ranges::find(header_, key_of(name), key_of);
    const auto index = written == header_.end()
                           ? column(name)
                           : std::optional<std::size_t>(written - header_.begin());
    if (!index) {
      throw InputError({name_, header_line_},
                       fmt::format("--where {}: the table has no column {}; {}", text, quote(name),
                                   suggest(name, header_)));
    }
    wanted[*index].push_back(value);
  }
  const auto matches = [](const std::string& cell, const std::string& value) {
    const auto amount = parse_number(plain_label(value));
    return cell == value || (amount && amount == parse_number(plain_label(cell)));
  };
  for (const auto& [index, values] : wanted) {
    std::set<std::string> present;
    for (const CsvRow& row : rows_) {
      present.insert(row.cells[index]);
    }
    std::set<std::string> kept;
    for (const std::string& value : values) {
      const auto fits = [&](const std::string& cell) { return matches(cell, value); };
      if (std::ranges::none_of(present, fits)) {
        throw InputError({name_},
                         fmt::format("--where {}={} leaves no row; {}", header_[index], value,
                                     suggest(value, {present.begin(), present.end()})));
      }
      std::ranges::copy_if(present, std::inserter(kept, kept.end()), fits);
    }
    std::erase_if(rows_, [&](const CsvRow& row) { return !kept.contains(row.cells[index]); });
  }
}

std::optional<double> TableFile::number(const CsvRow& row, std::size_t column) const {
  static const std::set<std::string> kAbsent = {"", "-", "na", "n/a", "#n/a", "null", "none"};
  const std::string text = lowercase(row.cells[column]);
  if (kAbsent.contains(text)) {
    return std::nullopt;
  }
  if (only_mark(text, ',') && line_with_point_[column] > 0) {
    refuse(row, column,
           fmt::format("has a comma, but line {} has a decimal point; use one decimal mark and no "
                       "thousands separator",
                       line_with_point_[column]));
  }
  const auto exact = parse_exact(text);
  const auto value = exact ? exact : parse_number(with_decimal_point(text));
  if (!value) {
    refuse(row, column, "is not a number; leave the cell empty for a run that has none");
  }
  return value;
}

std::optional<double> TableFile::count(const CsvRow& row, std::size_t column) const {
  const auto value = parse_number(ungrouped(row.cells[column]));
  return value ? value : number(row, column);
}

void TableFile::refuse(const CsvRow& row, std::size_t column, std::string_view problem) const {
  throw InputError({name_, row.line},
                   fmt::format("{} {} {}", header_[column], quote(row.cells[column]), problem));
}

}  // namespace posweep
