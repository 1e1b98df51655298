#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/folder/listed_run.h"
#include "trainer/run/run_folder.h"

namespace posweep {

/// The tables that a sweep's folder has now. For a finished run whose own folder is missing, as in
/// a copy that was sent without runs/, they are the only record, and so are carried over.
class StoredTables {
 public:
  using Row = std::vector<std::string>;

  explicit StoredTables(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// These columns of the file's distinct rows whose first cell is `first`. A column that the file
  /// lacks is empty, and a file that is missing or unreadable has no rows.
  std::vector<Row> rows(const std::string& file, const std::string& first, const Row& columns);
  /// The first cells of its rows.
  std::vector<std::string> keys(const std::string& file);

  /// Empty unless results.csv has the run as done or diverged.
  std::optional<RunState> finished_state(const ListedRun& run);
  std::vector<std::string> finished_ids();

 private:
  struct Table {
    Row header;
    std::map<std::string, std::vector<Row>> by_first_cell;
  };

  const Table& table(const std::string& file);

  std::filesystem::path folder_;
  std::map<std::string, Table> tables_;
};

}  // namespace posweep
