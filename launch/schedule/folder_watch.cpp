#include "launch/schedule/folder_watch.h"

#include <algorithm>
#include <map>

namespace posweep {
namespace {

/// A job with --only knows no keys for the data that it did not need.
bool may_be_equal(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() || a == b;
}

}  // namespace

std::string FolderWatch::reason_to_leave() {
  const std::string folder = plan_.folder.path().string();
  const auto time = plan_.folder.listed_at();
  if (!time && !plan_.folder.exists()) {
    return folder + " was moved or removed meanwhile; give its new place to --out to go on";
  }
  if (time != seen_) {
    seen_ = time;
    reason_.clear();
    std::map<std::string, std::string> asked;
    for (const ListedRun& run : plan_.folder.runs()) {
      asked[run.key()] = run.evaluation_key;
    }
    for (std::size_t i = 0; i < plan_.runs.size(); ++i) {
      if (plan_.wanted[i] &&
          !may_be_equal(asked[plan_.runs[i].key()], plan_.runs[i].evaluation_key)) {
        reason_ = "a later job on " + folder +
                  " asks for another evaluation of these runs, so this one gives way to it";
      }
    }
  }
  return reason_;
}

bool has_tables(const Plan& plan) {
  return std::ranges::equal(
      plan.runs, plan.folder.runs(), [](const ListedRun& ours, const ListedRun& listed) {
        return name_cells(ours) == name_cells(listed) && may_be_equal(ours.key(), listed.key()) &&
               ours.rule->looks == listed.rule->looks &&
               ours.rule->tuning_cell == listed.rule->tuning_cell &&
               may_be_equal(ours.evaluation_key, listed.evaluation_key);
      });
}

}  // namespace posweep
