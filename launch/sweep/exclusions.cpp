#include "launch/sweep/exclusions.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "support/options.h"
#include "support/text.h"

namespace posweep {
namespace {

/// For each axis, the entries that an `exclude` rule matches. An empty set matches all.
using Rule = std::vector<std::set<const AxisEntry*>>;

const AxisEntry& entry_called(const Config& given, const AxisReader& reader,
                              const std::vector<AxisEntry>& entries, const std::string& key) {
  const bool numbers = reader.axis && axis_info(*reader.axis).levels == LevelKind::whole_number;
  const std::string name =
      numbers ? std::to_string(given.as_integer(key)) : std::string(trim(given.as_text(key)));
  std::vector<std::string> names;
  for (const AxisEntry& entry : entries) {
    if (lowercase(entry.name) == lowercase(name)) {
      return entry;
    }
    names.push_back(entry.name);
  }
  throw InputError(given.where(), fmt::format("{} has {}, which is not in {}; {}", key, quote(name),
                                              reader.key(), suggest(name, names)));
}

Rule read_rule(const Config& given, const Grid& grid) {
  if (given.entries().empty()) {
    throw InputError(given.where(),
                     "an entry of exclude names the levels that are not trained together, as in "
                     "{size: 1.3b, seq_len: [512, 2048]}");
  }
  Options options(given, "exclude");
  Rule rule(grid.size());
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    const bool by_variant = !axis_readers()[axis].axis && options.has("variant");
    const std::string key = by_variant ? "variant" : axis_readers()[axis].column();
    if (const Config* names = options.take(key, "")) {
      for (const Config& name : filled_list(*names, "exclude." + key)) {
        rule[axis].insert(&entry_called(name, axis_readers()[axis], grid[axis], "exclude." + key));
      }
    }
  }
  options.finish();
  return rule;
}

/// Whether the size's `only` has this rival, or one that continues it.
bool has_rival(const AxisEntry& size, const AxisEntry* rival,
               const std::vector<AxisEntry>& rivals) {
  bool found = size.only.is_null();
  for (const Config& name : found ? std::vector<Config>() : filled_list(size.only, "only")) {
    const AxisEntry* entry = &entry_called(name, axis_readers().back(), rivals, "only");
    while (entry != rival && entry->continues) {
      entry = &rivals[*entry->continues];
    }
    found = found || entry == rival;
  }
  return found;
}

// Rejects an axis entry that is left with no run. The likely cause is one rule written as two by
// mistake, and `report` could still name the entry.
void reject_unused_entries(const Location& where, const Grid& grid,
                           const std::vector<AxisEntries>& points) {
  std::set<const AxisEntry*> used;
  for (const AxisEntries& point : points) {
    used.insert(point.begin(), point.end());
  }
  if (used.empty()) {
    throw InputError(where, "exclude leaves no run at all");
  }
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    for (const AxisEntry& entry : grid[axis]) {
      if (!used.contains(&entry)) {
        throw InputError(where, fmt::format("exclude leaves no run with {0} {1}; remove it from "
                                            "{0}s, or name further axes in the same entry",
                                            axis_readers()[axis].column(), quote(entry.name)));
      }
    }
  }
}

}  // namespace

std::vector<AxisEntries> points_not_excluded(const Config* exclude, const Grid& grid) {
  std::vector<AxisEntries> points = points_of(grid);
  std::erase_if(points, [&](const AxisEntries& point) {
    return !std::ranges::all_of(point, [&](const AxisEntry* entry) {
      return has_rival(*entry, point.back(), grid.back());
    });
  });
  if (exclude == nullptr || exclude->is_null()) {
    return points;
  }
  for (const Config& given : exclude->as_list()) {
    std::erase_if(points, [rule = read_rule(given, grid)](const AxisEntries& point) {
      return std::ranges::equal(rule, point, [](const auto& matched, const AxisEntry* entry) {
        return matched.empty() || matched.contains(entry);
      });
    });
  }
  reject_unused_entries(exclude->where(), grid, points);
  return points;
}

}  // namespace posweep
