#include "analysis/tables/table_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "analysis/tables/cells.h"
#include "analysis/tables/columns.h"
#include "analysis/tables/saved_table.h"
#include "support/errors.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

using namespace analysis;

std::pair<std::string, std::string> sides(const std::string& flag, const std::string& text,
                                          std::string_view form) {
  const auto equals = text.find('=');
  if (equals == std::string::npos || equals == 0) {
    throw InputError(fmt::format("{} takes {}, but got {}", flag, form, quote(text)));
  }
  return {clean_cell(text.substr(0, equals)), clean_cell(text.substr(equals + 1))};
}

bool only_mark(std::string_view text, char mark) {
  return text.find(mark) != std::string::npos &&
         text.find(mark == '.' ? ',' : '.') == std::string::npos;
}

/// Whether the mark could separate thousands, as in "1,240" or "1.240".
bool may_be_thousands(std::string text) {
  std::ranges::replace(text, '.', ',');
  return text.find(',') != std::string::npos && ungrouped(text) != text;
}

}  // namespace

TableFile::TableFile(const std::filesystem::path& path, const TableSelection& selection)
    : name_(path.string()), measure_(selection.measure) {
  std::set<std::string> known;
  std::ranges::transform(our_columns(), std::inserter(known, known.end()), key_of);
  for (const std::string& column : selection.columns) {
    known.insert(key_of(sides("--column", column, "OURS=THEIRS").second));
  }
  auto [header, rows] = read_saved_table(path, known);
  header_line_ = header.line;
  header_ = std::move(header.cells);
  rows_ = std::move(rows);
  std::ranges::transform(header_, std::back_inserter(keys_), key_of);
  rename(selection.columns);
  find_status_column();
  select(selection.where);
  find_size_columns();
  measure_.is_loss() ? find_validation_column() : find_measured_column();
  measure_.find_direction(stored_direction());
  for (std::size_t i = 0; i < header_.size(); ++i) {
    // A column `error` or `success` with fractions is a metric, but `completed` is a share.
    const bool share = keys_[i] == "completed" || keys_[i] == "finished" || keys_[i] == "done";
    if (const auto outcome = outcome_flagged_by(header_[i]);
        outcome && !is_read(i) && !names_progress(header_[i]) &&
        (share || !has_numbers(i, /*with_fractions=*/true))) {
      outcome_flags_[i] = *outcome;
    }
  }
  marks_.resize(header_.size());
  for (const CsvRow& row : rows_ | std::views::reverse) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const std::string& cell = row.cells[i];
      Marks& marks = marks_[i];
      marks.line_with_point = only_mark(cell, '.') ? row.line : marks.line_with_point;
      if (cell.find_first_of(".,") == std::string::npos) {
        marks.largest_whole = std::max(marks.largest_whole, amount(cell).value_or(0));
      } else if (!may_be_thousands(cell)) {
        marks.has_decimals = true;
      }
    }
  }
}

bool TableFile::is_read(std::size_t column) const {
  return std::ranges::count(our_columns(), keys_[column], key_of) > 0;
}

bool TableFile::has_numbers(std::size_t column, bool with_fractions) const {
  return std::ranges::any_of(rows_, [&](const CsvRow& row) {
    const auto value = amount(with_decimal_point(ungrouped(row.cells[column])));
    return value && (!with_fractions || *value != std::floor(*value));
  });
}

std::set<std::string> TableFile::texts_of(std::string_view ours) const {
  std::set<std::string> texts;
  if (const auto index = column(ours)) {
    for (const CsvRow& row : rows_) {
      texts.insert(row.cells[*index]);
    }
  }
  texts.erase("");
  return texts;
}

std::optional<bool> TableFile::stored_direction() const {
  const std::set<std::string> texts = texts_of("higher_is_better");
  const auto direction = shared_flag(texts);
  if (!direction && !texts.empty() && !measure_.higher_is_better) {
    throw InputError({name_, header_line_},
                     "higher_is_better must be true in all rows, or false in all; keep the rows of "
                     "one metric with --where COLUMN=VALUE");
  }
  return direction;
}

void TableFile::take(const std::map<std::size_t, std::string>& keys) {
  for (const auto& [index, key] : keys) {
    std::ranges::replace(keys_, key, std::string());
    if (key == "perplexity") {  // A column called loss would otherwise be read in preference.
      std::ranges::replace(keys_, std::string("loss"), std::string());
    }
  }
  for (const auto& [index, key] : keys) {
    keys_[index] = key;
    named_.insert(key);
  }
}

void TableFile::find_measured_column() {
  const auto written = std::ranges::find(header_, key_of(measure_.metric), key_of);
  if (written == header_.end()) {
    throw InputError({name_, header_line_},
                     fmt::format("the table has no column {} to rank by; {}",
                                 quote(measure_.metric), suggest(measure_.metric, header_)));
  }
  column(measure_.metric);  // This throws if two columns have that name.
  std::ranges::replace(keys_, std::string("perplexity"), std::string());
  take({{written - header_.begin(), "loss"}});
}

/// If the table has a validation loss under another name, its column `loss` is the training loss.
void TableFile::find_validation_column() {
  if (named_.contains("loss") || named_.contains("perplexity")) {
    identify_loss_column(/*named_as_loss=*/true);
    return;
  }
  std::map<HeldOut, std::vector<std::string>> found;
  for (std::size_t i = 0; i < header_.size(); ++i) {
    if (!is_read(i)) {
      // Beside both accuracy and val_accuracy, as Keras writes them, `loss` is of the training
      // text.
      const bool beside_own = header_[i].starts_with("val_") && direction_of(header_[i]) &&
                              std::ranges::count(header_, header_[i].substr(4)) > 0;
      const HeldOut kind = held_out_measure(header_[i]);
      found[kind == HeldOut::no && beside_own ? HeldOut::other : kind].push_back(header_[i]);
    }
  }
  for (const auto& [kind, ours] :
       {std::pair(HeldOut::loss, "loss"), {HeldOut::perplexity, "perplexity"}}) {
    if (found[kind].size() > 1) {
      throw InputError({name_, header_line_},
                       fmt::format("each of {0} could be the validation {1}; choose one, as with "
                                   "--column {1}={2}",
                                   join(found[kind], ", "), ours, found[kind][0]));
    }
    if (found[kind].size() == 1) {
      take({{std::ranges::find(header_, found[kind][0]) - header_.begin(), ours}});
      return;
    }
  }
  const auto own = column("loss") ? column("loss") : column("perplexity");
  if (!own) {
    find_only_metric();
  } else if (const auto& others = found[HeldOut::other]; !others.empty()) {
    throw InputError(
        {name_, header_line_},
        fmt::format("the table also has {0}, so its column {1} may be of the training text; name "
                    "the result, as with --column loss={2} or --column loss={1}",
                    join(others, ", "), header_[*own], others[0]));
  }
}

/// Columns that are named like a metric come first, and else any with fractions may be one.
void TableFile::find_only_metric() {
  std::vector<std::string> named;
  std::vector<std::string> others;
  for (std::size_t i = 0; i < header_.size(); ++i) {
    const std::string& name = header_[i];
    if (is_read(i) || names_progress(name) || has_word(name, "train training")) {
      continue;
    }
    if ((direction_of(name) || has_word(name, "score")) && has_numbers(i)) {
      named.push_back(name);
    } else if (has_numbers(i, /*with_fractions=*/true) &&
               !has_word(name, "learning decay dropout time runtime")) {
      others.push_back(name);
    }
  }
  if (const auto& metrics = named.empty() ? others : named; metrics.size() == 1) {
    take({{std::ranges::find(header_, metrics[0]) - header_.begin(), "loss"}});
    identify_loss_column(/*named_as_loss=*/false);
  }
}

/// The column that was taken for the loss may hold another measure, which keeps its own name.
void TableFile::identify_loss_column(bool named_as_loss) {
  const std::size_t index = column("loss") ? *column("loss") : *column("perplexity");
  std::string name = header_[index];
  // A long table names the metric in each row.
  if (const auto metrics = texts_of("metric"); metrics.size() == 1 && !direction_of(name)) {
    name = *metrics.begin();
  }
  const bool rises =
      (measure_.higher_is_better ? measure_.higher_is_better : stored_direction()) == true;
  // A benchmark's name tells no direction, but its scores are shares.
  const bool shares = std::ranges::all_of(
      rows_, [&](const CsvRow& row) { return amount(row.cells[index]).value_or(0) <= 1; });
  if (names_other_measure(name) || (!direction_of(name) && (!named_as_loss || rises || shares))) {
    measure_.metric = name;
    std::ranges::replace(keys_, std::string("perplexity"), std::string());
    take({{index, "loss"}});
  } else if (has_word(without_task(name), "perplexity ppl") && !has_word(name, "log ln")) {
    take({{index, "perplexity"}});
  }
}

/// Finds the count of parameters. FLOPs, or else tokens, stand in for a missing size if they alone
/// tell some runs apart.
void TableFile::find_size_columns() {
  for (std::size_t i = 0; i < header_.size(); ++i) {
    if (names_params(header_[i]) && !is_read(i) && !column("params") && has_numbers(i)) {
      take({{i, "params"}});
    }
  }
  const auto cost = column("flops") ? column("flops") : column("tokens");
  if (!cost || column("size")) {
    return;
  }
  std::map<std::vector<std::string>, std::string> cost_of_run;
  for (const CsvRow& row : rows_) {
    std::vector<std::string> run;
    for (const char* key : {"encoding", "seed", "lr", "seq_len", "dataset", "budget", "recipe"}) {
      run.push_back(column(key) ? row.cells[*column(key)] : "");
    }
    if (cost_of_run.try_emplace(run, row.cells[*cost]).first->second != row.cells[*cost]) {
      take({{*cost, "size"}});
      return;
    }
  }
}

/// Without a status, a crashed run's last loss would pass for a result. A column is judged by its
/// cells, since the name `state` may mean anything.
void TableFile::find_status_column() {
  if (column("status")) {
    return;
  }
  for (std::size_t i = 0; i < header_.size(); ++i) {
    const auto is_status = [&](const CsvRow& row) { return outcome_of(row.cells[i]).has_value(); };
    const auto fits = [&](const CsvRow& row) { return row.cells[i].empty() || is_status(row); };
    if (!is_read(i) && std::ranges::any_of(rows_, is_status) &&
        (names_status(header_[i]) || std::ranges::all_of(rows_, fits))) {
      take({{i, "status"}});
      return;
    }
  }
}

std::string TableFile::columns_read() const {
  std::vector<std::string> parts;
  for (const std::string& name : our_columns()) {
    if (const auto index = column(name)) {
      const std::string& theirs = header_[*index];
      parts.push_back(
          key_of(theirs) == key_of(name)
              ? name
              : fmt::format("{} as {}", theirs,
                            name == "loss" && !measure_.is_loss() ? "the metric" : name));
    }
  }
  for (const auto& [index, outcome] : outcome_flags_) {
    parts.push_back(header_[index] + " as status");
  }
  return join(parts, ", ");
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
  take(renamed);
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
    const auto number = amount(plain_label(value));
    return cell == value || (number && number == amount(plain_label(cell)));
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
  if (only_mark(text, ',') && marks_[column].line_with_point > 0) {
    reject(row, column,
           fmt::format("has a comma, but line {} has a decimal point; use one decimal mark and no "
                       "thousands separator",
                       marks_[column].line_with_point));
  }
  const auto exact = parse_exact(text);
  const auto value = exact ? exact : amount(with_decimal_point(text));
  if (!value) {
    reject(row, column, "is not a number; leave the cell empty for a run that has none");
  }
  return value;
}

std::optional<double> TableFile::count(const CsvRow& row, std::size_t column) const {
  // In a column that has 6,7 (billions), the comma of 1,315 is a decimal mark too.
  const Marks& marks = marks_[column];
  const bool decimal = marks.has_decimals && marks.line_with_point == 0;
  const auto value = decimal ? std::nullopt : amount(ungrouped(row.cells[column]));
  return value ? value : number(row, column);
}

std::optional<double> TableFile::unbounded_number(const CsvRow& row, std::size_t column) const {
  const auto value = number(row, column);
  const std::string& cell = row.cells[column];
  // A point is usually a decimal mark, so 1.240 is ambiguous only beside a far larger whole number.
  if (value && may_be_thousands(cell) && !marks_[column].has_decimals &&
      marks_[column].largest_whole > (only_mark(cell, '.') ? 4 * *value : 0)) {
    reject(row, column,
           "is ambiguous beside the column's whole numbers: its mark may separate thousands or "
           "decimals; save the table without thousands separators, or with decimals in every row");
  }
  return value;
}

void TableFile::reject(const CsvRow& row, std::size_t column, std::string_view problem) const {
  throw InputError({name_, row.line},
                   fmt::format("{} {} {}", header_[column], quote(row.cells[column]), problem));
}

}  // namespace posweep
