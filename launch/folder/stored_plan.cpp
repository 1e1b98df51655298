#include "launch/folder/stored_plan.h"

#include "launch/migrate/format1.h"
#include "support/files.h"
#include "support/progress.h"

namespace posweep {

StoredPlan open_plan(const SweepFolder& folder) {
  StoredPlan stored{.folder = folder, .log = DecisionLog(folder.path())};
  if (folder.format() == 1) {
    stored.plan = convert_format_1(folder, stored.log);
  } else if (folder.exists() && folder.planned_at()) {
    stored.plan = parse_plan(read_file(folder.plan_path()), folder.plan_path());
  }
  return stored;
}

StoredPlan open_plan_if_whole(const SweepFolder& folder) {
  try {
    return open_plan(folder);
  } catch (const DamagedPlan&) {
    return {.folder = folder, .log = DecisionLog(folder.path())};
  }
}

void set_aside(const std::filesystem::path& file) {
  warn(file.string() + " is damaged, so it is kept as " + file.filename().string() +
       ".damaged, and the sweep is planned again");
  write_file(file.string() + ".damaged", read_file(file));
}

}  // namespace posweep
