#include "launch/folder/run_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/config.h"
#include "support/csv.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/run/run_spec.h"

namespace posweep {
namespace {

constexpr std::array kRoleNames = {"plain", "tuning", "candidate", "decided"};

/// Calls `visit(column, member)` for each column of runs.csv.
template <typename Run, typename Visit>
void for_each_column(Run& run, const Visit& visit) {
  visit("run_id", run.id);
  for (const Axis axis : kColumnAxes) {
    visit(axis_name(axis), run.name.levels[axis]);
  }
  visit("encoding", run.name.encoding);
  visit("seed", run.seed);
  visit("lr", run.lr);
  visit("role", run.role);
  visit("cell", run.cell);
  visit("params", run.params);
  visit("non_embedding_params", run.non_embedding_params);
  visit("steps", run.steps);
  visit("batch_tokens", run.batch_tokens);
  visit("train_tokens", run.train_tokens);
  visit("flops_per_token", run.flops_per_token);
  visit("evaluation_key", run.evaluation_key);
  visit("folder", run.folder);
  visit("loss_key", run.loss_key);
  visit("program", run.program);
  visit("variant", run.variant);
  visit("parent_id", run.parent_id);
  visit("parent_folder", run.parent_folder);
}

/// Older lists lack these.
bool is_optional(std::string_view column) {
  return column == "loss_key" || column == "program" || column == "variant" ||
         column.starts_with("parent_") ||
         std::ranges::any_of(kAxisTable, [&](const AxisInfo& axis) {
           return axis.may_be_empty && column == axis.column;
         });
}

std::string cell_text(RunRole role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

template <typename Value>
std::string cell_text(const Value& value) {
  return fmt::format("{}", value);
}

template <typename Value>
void read_cell(const Config& cell, const char* column, Value& value) {
  if constexpr (std::is_same_v<Value, std::string>) {
    value = cell.scalar();
  } else if constexpr (std::is_same_v<Value, double>) {
    value = cell.as_number(column);
  } else if constexpr (std::is_same_v<Value, RunRole>) {
    const auto* name = std::ranges::find(kRoleNames, cell.scalar());
    if (name == kRoleNames.end()) {
      throw InputError(cell.where(), "unknown role " + quote(cell.scalar()));
    }
    value = static_cast<RunRole>(name - kRoleNames.begin());
  } else {
    value = static_cast<Value>(cell.as_integer(column));
  }
}

std::vector<std::string> column_names() {
  std::vector<std::string> names;
  const ListedRun any;
  for_each_column(any, [&](const char* column, const auto&) { names.emplace_back(column); });
  return names;
}

std::vector<std::string> cells_of(const ListedRun& run) {
  std::vector<std::string> cells;
  for_each_column(run, [&](const char*, const auto& value) { cells.push_back(cell_text(value)); });
  return cells;
}

[[noreturn]] void refuse_damaged(const Location& where, std::string_view what) {
  throw InputError(where, fmt::format("the file is damaged: it has no {} here. Remove it; "
                                      "`posweep run` writes it again",
                                      what));
}

ListedRun read_run(const std::vector<std::string>& header, const std::vector<std::string>& cells,
                   const Location& where) {
  ListedRun run;
  for_each_column(run, [&](const char* column, auto& value) {
    const auto place = std::ranges::find(header, column);
    if (place == header.end() && is_optional(column)) {
      return;
    }
    if (place == header.end() || cells.size() != header.size()) {
      refuse_damaged(where, column);
    }
    read_cell(Config::text(cells[place - header.begin()]).located(where), column, value);
  });
  return run;
}

/// A released list has no rules: all that its cells could do was choose among listed rates.
void add_to_released_rule(const ListedRun& run, CellRule& rule) {
  rule.variants.resize(1);
  if (run.role == RunRole::tuning) {
    rule.search.rates.push_back(run.lr);
    rule.search_space = fmt::format("lr: {} values", rule.search.rates.size());
    rule.tuning_cell = run.cell;
  }
}

bool is_whole(const CellRule& rule, const RunList& runs) {
  const auto exists = [&](std::optional<std::size_t> cell) { return cell <= runs.back().cell; };
  return !rule.variants.empty() && exists(rule.tuning_cell) && exists(rule.parent_cell) &&
         exists(rule.shorter_cell) && exists(rule.twin_cell) &&
         (!rule.tuning_cell || (rule_of(runs, *rule.tuning_cell).search.is_needed() &&
                                rule_of(runs, *rule.tuning_cell).trials.size() ==
                                    rule_of(runs, *rule.tuning_cell).search.most_trials()));
}

}  // namespace

std::string ListedRun::key() const {
  const Config& id_template = rule->variants[0].id_template;
  return !id.empty() || id_template.is_null()
             ? id
             : fmt::format("{} {} {}", id_template.canonical(), rule->search_space, seed);
}

std::size_t ListedRun::place_in_cell(std::size_t index) const {
  return index - (role == RunRole::tuning ? rule->trials : rule->seeds).front();
}

ListedRun ListedRun::with(analysis::Setting setting) const {
  const Variant& chosen = rule->variants.at(setting.variant);
  ListedRun run = *this;
  run.lr = setting.lr;
  run.variant = setting.variant;
  run.params = chosen.params;
  run.non_embedding_params = chosen.non_embedding_params;
  run.flops_per_token = chosen.flops_per_token;
  const bool known = !chosen.id_template.is_null() && (!rule->parent_cell || !parent_id.empty());
  run.id = known ? run_id(chosen.id_template, seed, setting.lr, parent_id) : "";
  return run;
}

RunList with_rules(RunList runs, std::vector<CellRule> rules) {
  std::vector<std::shared_ptr<CellRule>> shared;
  for (CellRule& rule : rules) {
    rule.trials.clear();
    rule.seeds.clear();
    shared.push_back(std::make_shared<CellRule>(std::move(rule)));
  }
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const auto& rule = shared.at(runs[index].cell);
    (runs[index].role == RunRole::tuning ? rule->trials : rule->seeds).push_back(index);
    runs[index].rule = rule;
  }
  return runs;
}

const CellRule& rule_of(const RunList& runs, std::size_t cell) {
  return *std::ranges::lower_bound(runs, cell, {}, &ListedRun::cell)->rule;
}

std::optional<std::size_t> find_seed(const RunList& runs, std::optional<std::size_t> cell,
                                     std::int64_t seed) {
  if (cell) {
    for (const std::size_t index : rule_of(runs, *cell).seeds) {
      if (runs[index].seed == seed) {
        return index;
      }
    }
  }
  return std::nullopt;
}

std::string describe_cell(const CellName& name) {
  std::vector<std::string> others;
  for (const Axis axis : kColumnAxes) {
    const std::string& level = name.levels[axis];
    if (axis != Axis::size && !level.empty()) {
      const bool bare = axis_info(axis).levels == LevelKind::whole_number;
      others.push_back(bare ? fmt::format("{} {}", axis_word(axis), level) : level);
    }
  }
  return fmt::format("{} at size {} ({})", quote(name.encoding), quote(name.levels[Axis::size]),
                     join(others, ", "));
}

std::string run_list_text(const RunList& runs) {
  std::vector<std::string> header = column_names();
  header.emplace_back("rule");
  std::string text = csv_line(header);
  const CellRule* last = nullptr;
  for (const ListedRun& run : runs) {
    std::vector<std::string> cells = cells_of(run);
    cells.push_back(std::exchange(last, run.rule.get()) == run.rule.get() ? "" : rule_text(*last));
    text += csv_line(cells);
  }
  return text;
}

RunList parse_run_list(const std::string& text, const std::string& source_name) {
  const std::vector<CsvRow> rows = parse_csv(text, source_name);
  RunList runs;
  std::vector<CellRule> rules;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const Location where{source_name, rows[i].line};
    const std::vector<std::string>& header = rows.front().cells;
    const ListedRun& run = runs.emplace_back(read_run(header, rows[i].cells, where));
    const bool released = header.back() != "rule";
    if (run.cell == rules.size()) {
      rules.push_back(released ? CellRule()
                               : parse_rule(parse_yaml(rows[i].cells.back(), source_name)));
    } else if (run.cell + 1 != rules.size()) {
      refuse_damaged(where, "cell in its order");
    }
    if (released) {
      add_to_released_rule(run, rules.back());
    }
  }
  runs = with_rules(std::move(runs), std::move(rules));
  if (!std::ranges::all_of(runs, [&](const ListedRun& run) { return is_whole(*run.rule, runs); })) {
    refuse_damaged({source_name}, "row for a run that others need");
  }
  return runs;
}

std::string run_text(const ListedRun& run) { return csv_line(cells_of(run)); }

ListedRun parse_run(const std::string& text, const RunList& runs) {
  ListedRun run = read_run(column_names(), parse_csv(text, "").at(0).cells, {});
  run.rule = std::ranges::lower_bound(runs, run.cell, {}, &ListedRun::cell)->rule;
  return run;
}

const std::vector<std::string>& name_columns() {
  static const std::vector<std::string> columns = [] {
    std::vector<std::string> names;
    std::ranges::transform(kColumnAxes, std::back_inserter(names), axis_name);
    names.insert(names.end(), {"encoding", "seed", "lr"});
    return names;
  }();
  return columns;
}

std::vector<std::string> name_cells(const ListedRun& run) {
  std::vector<std::string> cells;
  std::ranges::transform(kColumnAxes, std::back_inserter(cells),
                         [&](Axis axis) { return run.name.levels[axis]; });
  cells.insert(cells.end(),
               {run.name.encoding, std::to_string(run.seed), run.lr > 0 ? exact_text(run.lr) : ""});
  return cells;
}

RunNamer::RunNamer(const RunList& runs) {
  for (const Axis axis : kColumnAxes) {
    const auto differ = [&](const ListedRun& a, const ListedRun& b) {
      // A budget that only follows the size tells nothing apart.
      return a.name.levels[axis] != b.name.levels[axis] &&
             (axis != Axis::budget || a.name.levels[Axis::size] == b.name.levels[Axis::size]);
    };
    if (axis == Axis::size || std::ranges::adjacent_find(runs, differ) != runs.end()) {
      shown_.push_back(static_cast<std::size_t>(axis_info(axis).position));
    }
  }
  shown_.insert(shown_.end(), {kAxes.size(), kAxes.size() + 1});  // the encoding and the seed
  if (std::ranges::count(runs, RunRole::tuning, &ListedRun::role) > 0) {
    shown_.push_back(kAxes.size() + 2);
  }
}

std::vector<std::string> RunNamer::header() const {
  std::vector<std::string> columns;
  columns.reserve(shown_.size());
  for (const std::size_t column : shown_) {
    columns.push_back(name_columns()[column]);
  }
  return columns;
}

std::vector<std::string> RunNamer::cells(const ListedRun& run) const {
  std::vector<std::string> all = name_cells(run);
  const std::string& options = run.rule->variants.at(run.variant).options;
  all.back() = run.lr > 0 ? all.back() + (options.empty() ? "" : " " + options) : "tuned";
  std::vector<std::string> kept;
  kept.reserve(shown_.size());
  for (const std::size_t column : shown_) {
    kept.push_back(all[column]);
  }
  return kept;
}

std::string RunNamer::describe(const ListedRun& run) const {
  std::vector<std::string> parts = header();
  const std::vector<std::string> values = cells(run);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] += " " + values[i];
  }
  return join(parts, ", ");
}

}  // namespace posweep
