#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launch/folder/task.h"

namespace posweep {

/// The run that a task comes to, as far as that is decided.
struct ListedRun {
  const CellPlan* cell = nullptr;
  Task task;
  std::int64_t seed = 0;
  std::optional<Overrides> overrides;  // empty until tuning has chosen them
  RunSize size;
  std::string id;  // empty until its overrides, its data and its parent's id are known
  std::string parent_id;

  const CellName& name() const { return cell->name; }
  const std::string& encoding() const {
    return cell->variants_encoding.empty() ? name().encoding : cell->variants_encoding;
  }
  std::optional<double> lr() const;
  /// The other tuned values: "base=1000".
  std::string options() const { return overrides ? cell->space.options_text(*overrides) : ""; }

  /// For the other ranks of its group, which have the cell.
  static void fields(auto& self, const auto& visit) {
    visit("cell", self.task.cell);
    visit("seed", self.seed);
    visit("overrides", self.overrides);
    visit("size", self.size);
    visit("id", self.id);
    visit("parent_id", self.parent_id);
  }
};

/// What is known of a task's run before any decision.
ListedRun undecided_run(const FolderPlan& plan, Task task);

/// Tells the runs of one plan apart, by only those names that vary in it.
class RunNamer {
 public:
  explicit RunNamer(const FolderPlan& plan);

  std::vector<std::string> header() const;
  std::vector<std::string> cells(const ListedRun& run) const;
  /// "size 1m, encoding rope, seed 2"
  std::string describe(const ListedRun& run) const;

 private:
  std::vector<std::size_t> shown_;  // indices in name_columns()
};

/// The columns that name a run in every table, and their values.
const std::vector<std::string>& name_columns();
std::vector<std::string> name_cells(const ListedRun& run);

}  // namespace posweep
