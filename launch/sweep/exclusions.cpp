#include "launch/sweep/exclusions.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/options.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr std::array kAxisKeys = {"dataset", "seq_len", "size", "encoding"};

const AxisEntry& entry_called(const Config& given, const std::string& axis,
                              const std::vector<AxisEntry>& entries) {
  const std::string key = "exclude." + axis;
  const std::string name = axis == "seq_len" ? std::to_string(given.as_integer(key))
                                             : std::string(trim(given.as_text(key)));
  std::vector<std::string> names;
  for (const AxisEntry& entry : entries) {
    if (lowercase(entry.name) == lowercase(name)) {
      return entry;
    }
    names.push_back(entry.name);
  }
  throw InputError(given.where(), fmt::format("{} has {}, which is not in {}s; {}", key,
                                              quote(name), axis, suggest(name, names)));
}

}  // namespace

Exclusions::Exclusions(const Config* given, const GridAxes& axes) {
  if (given == nullptr || given->is_null()) {
    return;
  }
  for (const Config& rule : given->as_list()) {
    rules_.push_back(read_rule(rule, axes));
  }
  refuse_unused_entries(given->where(), axes);
}

Exclusions::Rule Exclusions::read_rule(const Config& given, const GridAxes& axes) {
  if (given.entries().empty()) {
    throw InputError(given.where(),
                     "an entry of exclude names the levels that are not trained together, as in "
                     "{size: 1.3b, seq_len: [512, 2048]}");
  }
  Options options(given, "exclude");
  Rule rule;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::string key = kAxisKeys[axis];
    if (const Config* names = options.take(key, "")) {
      for (const Config& name : filled_list(*names, "exclude." + key)) {
        rule[axis].insert(&entry_called(name, key, *axes[axis]));
      }
    }
  }
  options.finish();
  return rule;
}

bool Exclusions::contains(const GridEntries& point) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return std::ranges::equal(rule, point, [](const auto& matched, const AxisEntry* entry) {
      return matched.empty() || matched.contains(entry);
    });
  });
}

// Such an entry is more likely two rules written for one than a wish, and `report` could name it.
void Exclusions::refuse_unused_entries(const Location& where, const GridAxes& axes) const {
  std::set<const AxisEntry*> used;
  for (const AxisEntry& dataset : *axes[0]) {
    for (const AxisEntry& length : *axes[1]) {
      for (const AxisEntry& size : *axes[2]) {
        for (const AxisEntry& encoding : *axes[3]) {
          if (const GridEntries point = {&dataset, &length, &size, &encoding}; !contains(point)) {
            used.insert(point.begin(), point.end());
          }
        }
      }
    }
  }
  if (used.empty()) {
    throw InputError(where, "exclude leaves no run at all");
  }
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    for (const AxisEntry& entry : *axes[axis]) {
      if (!used.contains(&entry)) {
        throw InputError(where, fmt::format("exclude leaves no run with {0} {1}; remove it from "
                                            "{0}s, or name further axes in the same entry",
                                            kAxisKeys[axis], quote(entry.name)));
      }
    }
  }
}

}  // namespace posweep
