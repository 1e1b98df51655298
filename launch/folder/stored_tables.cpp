#include "launch/folder/stored_tables.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "support/csv.h"
#include "support/files.h"
#include "support/numbers.h"

namespace posweep {
namespace {

constexpr const char* kResults = "results.csv";

bool is_finished(const std::string& status) {
  return status == "done" || status == "diverged" || status == "abandoned";
}

}  // namespace

const StoredTables::Table& StoredTables::table(const std::string& file) {
  const auto [found, fresh] = tables_.try_emplace(file);
  Table& table = found->second;
  if (fresh && std::filesystem::exists(folder_ / file)) {
    try {
      for (CsvRow& row : parse_csv(read_file(folder_ / file), file)) {
        if (table.header.empty()) {
          table.header = std::move(row.cells);
        } else if (row.cells.size() == table.header.size()) {
          const std::string first = row.cells[0];
          table.by_first_cell[first].push_back(std::move(row.cells));
        }
      }
    } catch (const InputError&) {
      table = {};  // it is about to be written anew from whatever folders there are
    }
  }
  return table;
}

std::vector<StoredTables::Row> StoredTables::rows(const std::string& file, const std::string& first,
                                                  const Row& columns) {
  const auto& [header, by_first_cell] = table(file);
  std::vector<Row> found;
  std::set<Row> seen;  // a run with two names is listed twice
  if (const auto stored = by_first_cell.find(first); stored != by_first_cell.end()) {
    for (const Row& whole : stored->second) {
      Row row;
      for (const std::string& column : columns) {
        const auto at = std::ranges::find(header, column);
        row.push_back(at == header.end() ? "" : whole[at - header.begin()]);
      }
      if (seen.insert(row).second) {
        found.push_back(std::move(row));
      }
    }
  }
  return found;
}

std::vector<std::string> StoredTables::keys(const std::string& file) {
  const auto all = std::views::keys(table(file).by_first_cell);
  return {all.begin(), all.end()};
}

std::vector<std::string> StoredTables::finished_ids() {
  std::vector<std::string> ids = keys(kResults);
  std::erase_if(ids, [&](const std::string& id) {
    return id.empty() || !is_finished(rows(kResults, id, {"status"})[0][0]);
  });
  return ids;
}

std::optional<RunState> StoredTables::finished_state(const ListedRun& run) {
  const auto cell = [&](const char* column) {
    const std::vector<Row> found = rows(kResults, run.id, {column});
    return found.empty() ? "" : found[0][0];
  };
  if (!is_finished(cell("status"))) {
    return std::nullopt;
  }
  // The table's tokens include the parent's.
  const auto own_tokens = [&](const char* column) {
    return std::max<std::int64_t>(
        0, parse_integer(cell(column)).value_or(0) - run.cell->inherited_tokens);
  };
  // A table of format 1 has no keys, and was written under the plan that the folder still has.
  const bool has_keys = std::ranges::count(table(kResults).header, "loss_key") > 0;
  const RunStatus lost = cell("status") == "diverged" ? RunStatus::diverged : RunStatus::abandoned;
  return RunState{.status = cell("status") == "done" ? RunStatus::done : lost,
                  .step = own_tokens("tokens") / run.size.batch_tokens,
                  .steps = run.size.steps,
                  .tokens = own_tokens("tokens"),
                  .loss = parse_exact(cell("loss")),
                  .protocol = cell("protocol"),
                  .evaluation_key = has_keys ? cell("evaluation_key") : run.cell->evaluation_key,
                  .cause = "its folder is missing",
                  .seconds = parse_exact(cell("seconds")).value_or(0),
                  .core_seconds = parse_exact(cell("core_seconds")).value_or(0),
                  .trunk_steps = own_tokens("inherited_tokens") / run.size.batch_tokens,
                  .loss_key = has_keys ? cell("loss_key") : run.cell->loss_key};
}

}  // namespace posweep
