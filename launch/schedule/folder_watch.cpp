#include "launch/schedule/folder_watch.h"

#include <algorithm>
#include <map>

#include "launch/folder/stored_plan.h"

namespace posweep {
namespace {

/// A job with --only knows no keys for the data that it did not need.
bool may_be_equal(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() || a == b;
}

}  // namespace

std::string FolderWatch::reason_to_leave() {
  const std::string folder = plan_.folder.path().string();
  const auto time = plan_.folder.planned_at();
  if (!time && !plan_.folder.exists()) {
    return folder + " was moved or removed meanwhile; give its new place to --out to go on";
  }
  if (time != seen_) {
    seen_ = time;
    reason_.clear();
    const FolderPlan stored = open_plan_if_whole(plan_.folder).plan;
    std::map<std::string, const CellPlan*> by_key;
    for (const CellPlan& cell : stored.cells) {
      by_key[cell.key] = &cell;
    }
    for (const std::size_t cell : plan_.selected_cells()) {
      const CellPlan& ours = plan_.stored.cells[cell];
      const CellPlan* theirs = by_key[ours.key];
      if (theirs != nullptr && !may_be_equal(theirs->evaluation_key, ours.evaluation_key) &&
          (ours.searches() ||
           std::ranges::find_first_of(ours.seeds, theirs->seeds) != ours.seeds.end())) {
        reason_ = "a later job on " + folder +
                  " asks for another evaluation of these runs, so this one gives way to it";
      }
    }
  }
  return reason_;
}

bool has_tables(const Plan& plan) {
  return std::ranges::equal(plan.stored.cells, open_plan_if_whole(plan.folder).plan.cells,
                            [](const CellPlan& ours, const CellPlan& theirs) {
                              return ours.name == theirs.name && ours.seeds == theirs.seeds &&
                                     ours.interims == theirs.interims &&
                                     ours.choice_from == theirs.choice_from &&
                                     may_be_equal(ours.key, theirs.key) &&
                                     may_be_equal(ours.evaluation_key, theirs.evaluation_key);
                            });
}

}  // namespace posweep
